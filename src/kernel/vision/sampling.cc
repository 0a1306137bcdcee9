#include "kernel/vision/sampling.h"

#include <algorithm>
#include <cmath>

#include "kernel/vision/resize.h"
#include "requant/plugin/parallel.h"

namespace requant::kernel {
namespace {

/// Mirrors `place` at both ends until it lies between them.
float Reflected(float place, float first, float last) {
  const float span = last - first;
  if (span == 0) return first;
  const float folded = std::fmod(std::abs(place - first), 2 * span);
  return first + (folded > span ? 2 * span - folded : folded);
}

PointTaps TapsAt(const GridSampling& how, float place, int64_t extent) {
  PointTaps taps;
  if (!std::isfinite(place)) return taps;
  const auto last = static_cast<float>(extent - 1);
  const float margin = how.align_corners ? 0 : 0.5F;
  const auto add = [&](float input, float weight) {
    if (how.padding_mode == GridSampling::kReflection) {
      input = Reflected(input, -margin, last + margin);
    }
    if (how.padding_mode == GridSampling::kZeros && (input < 0 || input > last)) return;
    taps.Add(std::min(static_cast<int64_t>(std::clamp(input, 0.0F, last)), extent - 1), weight);
  };
  const float below = std::floor(place);
  const float fraction = place - below;
  if (how.mode == GridSampling::kNearest) {
    add(std::nearbyint(place), 1);
  } else if (how.mode == GridSampling::kLinear) {
    add(below, 1 - fraction);
    add(below + 1, fraction);
  } else {
    for (const float step : {-1.0F, 0.0F, 1.0F, 2.0F}) {
      add(below + step, CubicWeight(step - fraction, -0.75F));
    }
  }
  return taps;
}

}  // namespace

PointTaps ClampedTaps(float place, int64_t extent) {
  return TapsAt({GridSampling::kLinear, GridSampling::kBorder},
                std::clamp(place, 0.0F, static_cast<float>(extent - 1)), extent);
}

void AddPoint(const float* image, int64_t width, int64_t depth, const PointTaps& y,
              const PointTaps& x, float gain, int64_t channels, float* __restrict sums) {
  for (int row = 0; row < y.count; ++row) {
    for (int column = 0; column < x.count; ++column) {
      const float* pixel = image + (y.inputs[row] * width + x.inputs[column]) * depth;
      const float weight = gain * y.weights[row] * x.weights[column];
      for (int64_t channel = 0; channel < channels; ++channel) {
        sums[channel] += pixel[channel] * weight;
      }
    }
  }
}

void SampleGrid(const GridSampling& how, const Tensor& data, const Tensor& grid,
                const Tensor& out) {
  const Shape& shape = data.shape();
  const int axes = shape.rank() - 2;
  const int64_t channels = shape[1];
  const int64_t points = out.shape().size(2, shape.rank());
  const int64_t image_size = shape.size(1, shape.rank());
  const int64_t plane_size = axes == 3 ? image_size / shape[2] : 0;
  ParallelFor(shape[0] * points, GrainFor(8 * channels), [&](int64_t begin, int64_t end, int) {
    for (int64_t point = begin; point < end; ++point) {
      const PointTaps only{1, {0}, {1}};
      std::array<PointTaps, 3> taps{only, only, only};  // x, y, z
      for (int axis = 0; axis < axes; ++axis) {
        const int64_t extent = shape[shape.rank() - 1 - axis];
        const auto length = static_cast<float>(extent);
        const float from_edge = grid.data<float>()[point * axes + axis] + 1;
        const float place =
            how.align_corners ? from_edge / 2 * (length - 1) : (from_edge * length - 1) / 2;
        taps[axis] = TapsAt(how, place, extent);
      }
      const float* image = data.data<float>() + point / points * image_size;
      float* sums = out.data<float>() + point * channels;
      std::fill_n(sums, channels, 0.0F);
      for (int plane = 0; plane < taps[2].count; ++plane) {
        AddPoint(image + taps[2].inputs[plane] * plane_size, shape.back(), channels, taps[1],
                 taps[0], taps[2].weights[plane], channels, sums);
      }
    }
  });
}

void SampleDeformed(const Window& window, bool hard_edge, const Tensor& data, const Tensor& offsets,
                    const float* mask, const Tensor& out) {
  constexpr int64_t kChunk = 256;
  const int64_t channels = data.shape()[1];
  const int64_t taps = window.taps();
  const int64_t moves = offsets.shape()[1] / 2;
  const int64_t group_size = channels * taps / moves;
  const int64_t pixels = window.y.out * window.x.out;
  const auto taps_along = [&](const WindowAxis& axis, int64_t position, int64_t tap, float offset) {
    const float place = static_cast<float>(axis.InputAt(position, tap)) + offset;
    if (!hard_edge) return TapsAt({}, place, axis.in);
    return place >= 0 && place < static_cast<float>(axis.in) ? ClampedTaps(place, axis.in)
                                                             : PointTaps{};
  };
  const auto sample = [&](int64_t index, int64_t move) {
    const Pixel pixel = window.PixelAt(index);
    const int64_t tap = move % taps;
    const int64_t plane = pixel.image * moves + move;
    const float* offset = offsets.data<float>() + 2 * plane * pixels + index % pixels;
    const PointTaps y = taps_along(window.y, pixel.y, tap / window.x.kernel, offset[0]);
    const PointTaps x = taps_along(window.x, pixel.x, tap % window.x.kernel, offset[pixels]);
    const float gain = mask != nullptr ? mask[plane * pixels + index % pixels] : 1;
    const float* image = data.data<float>() + pixel.image * window.y.in * window.x.in * channels;
    const int64_t end = (move / taps + 1) * group_size;
    for (int64_t first = end - group_size; first < end; first += kChunk) {
      const int64_t count = std::min(kChunk, end - first);
      std::array<float, kChunk> sums{};
      AddPoint(image + first, window.x.in, channels, y, x, gain, count, sums.data());
      float* to = out.data<float>() + (index * channels + first) * taps + tap;
      for (int64_t i = 0; i < count; ++i) to[i * taps] = sums[i];
    }
  };
  ParallelFor(window.out_pixels(), GrainFor(channels * taps), [&](int64_t begin, int64_t end, int) {
    for (int64_t index = begin; index < end; ++index) {
      for (int64_t move = 0; move < moves; ++move) sample(index, move);
    }
  });
}

}  // namespace requant::kernel
