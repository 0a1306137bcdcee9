#include <algorithm>
#include <cmath>
#include <vector>

#include "data/pictures/picture.h"

namespace requant {
namespace {

/// Weights are fixed-point, so that every machine gives the same levels.
constexpr int kWeightBits = 22;
constexpr int32_t kHalf = 1 << (kWeightBits - 1);

/// One new pixel is the weighted sum of the old ones from `first` on.
struct Taps {
  int first = 0;
  std::vector<int32_t> weights;
};

/// A triangle around each new pixel's centre, cut off at the picture's edges.
std::vector<Taps> TapsFor(int from, int to) {
  const double step = static_cast<double>(from) / to;
  const double reach = std::max(step, 1.0);
  std::vector<Taps> all(to);
  for (int pixel = 0; pixel < to; ++pixel) {
    const double centre = (pixel + 0.5) * step;
    const int first = std::max(static_cast<int>(std::lround(centre - reach)), 0);
    const int end = std::min(static_cast<int>(std::lround(centre + reach)), from);
    const auto weight = [&](int i) {
      return std::max(1 - std::abs(i + 0.5 - centre) / reach, 0.0);
    };
    double total = 0;
    for (int i = first; i < end; ++i) total += weight(i);
    all[pixel].first = first;
    for (int i = first; i < end; ++i) {
      all[pixel].weights.push_back(
          static_cast<int32_t>(std::lround(std::ldexp(weight(i) / total, kWeightBits))));
    }
  }
  return all;
}

uint8_t Blend(const uint8_t* values, size_t stride, const std::vector<int32_t>& weights) {
  int32_t sum = kHalf;
  for (size_t i = 0; i < weights.size(); ++i) sum += values[i * stride] * weights[i];
  return std::min(sum >> kWeightBits, 255);
}

Picture WithWidth(const Picture& picture, int64_t width) {
  if (width == picture.width()) return picture;
  const int channels = picture.channels();
  Picture resized(picture.height(), width, channels);
  const std::vector<Taps> all = TapsFor(picture.width(), resized.width());
  for (int row = 0; row < picture.height(); ++row) {
    uint8_t* to = resized.at(row);
    for (const Taps& taps : all) {
      const uint8_t* from = picture.at(row, taps.first);
      for (int channel = 0; channel < channels; ++channel) {
        *to++ = Blend(from + channel, channels, taps.weights);
      }
    }
  }
  return resized;
}

Picture WithHeight(const Picture& picture, int64_t height) {
  if (height == picture.height()) return picture;
  Picture resized(height, picture.width(), picture.channels());
  const std::vector<Taps> all = TapsFor(picture.height(), resized.height());
  const int row_length = picture.width() * picture.channels();
  for (int row = 0; row < resized.height(); ++row) {
    const uint8_t* from = picture.at(all[row].first);
    uint8_t* to = resized.at(row);
    for (int i = 0; i < row_length; ++i) to[i] = Blend(from + i, row_length, all[row].weights);
  }
  return resized;
}

}  // namespace

Picture Resize(const Picture& picture, int64_t height, int64_t width) {
  // The width goes first and is rounded to whole levels, as in Pillow.
  return WithHeight(WithWidth(picture, width), height);
}

}  // namespace requant
