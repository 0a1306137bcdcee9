#include "kernel/vision/regions.h"

#include <algorithm>
#include <cmath>

#include "kernel/vision/sampling.h"
#include "requant/plugin/parallel.h"

namespace requant::kernel {
namespace {

/// One bin of a region, along one axis.
struct Side {
  float from;  ///< The region's ends, in its own coordinates.
  float to;
  int64_t bin;
  int64_t bins;
  int64_t extent;  ///< The image's.
};

/// Indices from `begin` up to `end`.
struct Span {
  /// The part of [first, last) that lies in [0, extent).
  Span(float first, float last, int64_t extent)
      : begin(Clamped(first, extent)), end(std::max(begin, Clamped(last, extent))) {}

  static int64_t Clamped(float index, int64_t extent) {
    return index > 0 ? std::min(static_cast<int64_t>(std::min(index, 0x1p62F)), extent) : 0;
  }
  int64_t size() const { return end - begin; }

  int64_t begin;
  int64_t end;
};

/// Calls `pool(image, y, x, result)` for each bin, whose result starts as zeros.
template <class Pool>
void ForEachBin(const Tensor& data, const Tensor& regions, const Tensor& out, const Pool& pool) {
  const Shape& from = data.shape();
  const Shape& to = out.shape();
  ParallelFor(out.size() / to[1], GrainFor(8 * to[1]), [&](int64_t begin, int64_t end, int) {
    for (int64_t bin = begin; bin < end; ++bin) {
      const float* region = regions.data<float>() + 5 * (bin / (to[2] * to[3]));
      float* result = out.data<float>() + bin * to[1];
      std::fill_n(result, to[1], 0.0F);
      if (!(region[0] > -1 && region[0] < static_cast<float>(from[0])) || from[0] == 0) continue;
      pool(data.data<float>() + static_cast<int64_t>(region[0]) * from.size(1, 4),
           Side{region[2], region[4], bin / to[3] % to[2], to[2], from[2]},
           Side{region[1], region[3], bin % to[3], to[3], from[3]}, result);
    }
  });
}

/// The evenly spaced samples of a bin along one axis.
class Samples {
 public:
  Samples(const RegionSampling& how, const Side& side) : extent_(side.extent) {
    const float shift = how.centres_pixels ? 0.5F : 0;
    const float start = side.from * how.scale - shift;
    const float length = side.to * how.scale - shift - start;
    size_ = (how.centres_pixels ? length : std::max(length, 1.0F)) / static_cast<float>(side.bins);
    start_ = start + static_cast<float>(side.bin) * size_;
    count_ = how.samples > 0 ? static_cast<float>(how.samples) : std::max(std::ceil(size_), 0.0F);
  }

  float count() const { return count_; }

  /// All that may lie in the image, so that a huge region takes no longer than the image does.
  Span Candidates() const {
    const int64_t all = Span::Clamped(count_, INT32_MAX);
    if (!(size_ >= count_ / 2)) return {0, count_, all};
    const float first = (-2 - start_) * count_ / size_ - 1;
    return {first, first + 2 * static_cast<float>(extent_ + 6), all};
  }

  PointTaps Taps(int64_t index) const {
    const float place = start_ + (static_cast<float>(index) + 0.5F) * size_ / count_;
    return place >= -1 && place <= static_cast<float>(extent_) ? ClampedTaps(place, extent_)
                                                               : PointTaps{};
  }

 private:
  int64_t extent_;
  float start_;
  float size_;
  float count_;
};

/// Raises each of `largest` to the point's weighted neighbours. A point outside counts as zero.
void RaiseToPoint(const float* image, int64_t width, const PointTaps& y, const PointTaps& x,
                  int64_t channels, float* largest) {
  const bool outside = y.count * x.count == 0;
  for (int tap = 0; tap < (outside ? 1 : y.count * x.count); ++tap) {
    const int row = tap / 2;
    const int column = tap % 2;
    const float* pixel = image + (y.inputs[row] * width + x.inputs[column]) * channels;
    const float weight = y.weights[row] * x.weights[column];
    for (int64_t c = 0; c < channels; ++c) largest[c] = std::max(largest[c], pixel[c] * weight);
  }
}

/// The whole pixels of a bin, for a region of `length` that starts at `start`.
Span PixelsOf(const Side& side, float start, float length, float shift) {
  const float size = length / static_cast<float>(side.bins);
  const auto bin = static_cast<float>(side.bin);
  return {std::floor(bin * size + start) + shift, std::ceil((bin + 1) * size + start) + shift,
          side.extent};
}

}  // namespace

void AlignRegions(const RegionSampling& how, const Tensor& data, const Tensor& regions,
                  const Tensor& out) {
  const int64_t depth = data.shape()[1];
  const int64_t channels = out.shape()[1];
  ForEachBin(data, regions, out, [&](const float* image, const Side& y, const Side& x, float* to) {
    const Samples down(how, y);
    const Samples across(how, x);
    const Span rows = down.Candidates();
    const Span columns = across.Candidates();
    const float gain = 1 / (down.count() * across.count());
    const auto seen = static_cast<float>(rows.size() * columns.size());
    if (how.takes_max && seen > 0 && seen == down.count() * across.count()) {
      std::fill_n(to, channels, -INFINITY);
    }
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const PointTaps y_taps = down.Taps(row);
      for (int64_t column = columns.begin; column < columns.end; ++column) {
        const PointTaps x_taps = across.Taps(column);
        if (how.takes_max) {
          RaiseToPoint(image, x.extent, y_taps, x_taps, channels, to);
        } else if (!how.position_sensitive) {
          AddPoint(image, x.extent, depth, y_taps, x_taps, gain, channels, to);
        } else {
          for (int64_t c = 0; c < channels; ++c) {
            const float* own = image + (c * y.bins + y.bin) * x.bins + x.bin;
            AddPoint(own, x.extent, depth, y_taps, x_taps, gain, 1, to + c);
          }
        }
      }
    }
  });
}

void MaxOverRegions(float scale, const Tensor& data, const Tensor& regions, const Tensor& out) {
  const int64_t channels = out.shape()[1];
  const auto pixels = [&](const Side& side) {
    const float start = std::round(side.from * scale);
    return PixelsOf(side, 0, std::max(std::round(side.to * scale) - start + 1, 1.0F), start);
  };
  ForEachBin(data, regions, out, [&](const float* image, const Side& y, const Side& x, float* to) {
    const Span rows = pixels(y);
    const Span columns = pixels(x);
    if (rows.size() * columns.size() > 0) std::fill_n(to, channels, -INFINITY);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t column = columns.begin; column < columns.end; ++column) {
        const float* pixel = image + (row * x.extent + column) * channels;
        for (int64_t c = 0; c < channels; ++c) to[c] = std::max(to[c], pixel[c]);
      }
    }
  });
}

void MeanOverRegionParts(float scale, int64_t parts, const Tensor& data, const Tensor& regions,
                         const Tensor& out) {
  const int64_t depth = data.shape()[1];
  const int64_t channels = out.shape()[1];
  const auto pixels = [&](const Side& side) {
    const float start = std::round(side.from) * scale;
    return PixelsOf(side, start, std::max((std::round(side.to) + 1) * scale - start, 0.1F), 0);
  };
  ForEachBin(data, regions, out, [&](const float* image, const Side& y, const Side& x, float* to) {
    const Span rows = pixels(y);
    const Span columns = pixels(x);
    const int64_t part = y.bin * parts / y.bins * parts + x.bin * parts / x.bins;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t column = columns.begin; column < columns.end; ++column) {
        const float* pixel = image + (row * x.extent + column) * depth + part;
        for (int64_t c = 0; c < channels; ++c) to[c] += pixel[c * parts * parts];
      }
    }
    const auto count = static_cast<float>(std::max<int64_t>(rows.size() * columns.size(), 1));
    for (int64_t c = 0; c < channels; ++c) to[c] /= count;
  });
}

}  // namespace requant::kernel
