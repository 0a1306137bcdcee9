#include "operator/vision/resize_axis.h"

#include <algorithm>
#include <cmath>

namespace requant {
namespace {

double Nearest(const Interpolation& how, double source, float scale) {
  // As in ONNX Runtime, a place that the rounded scale has moved off a tie still counts as one.
  constexpr double kHalf = 0.5 + 1e-6;
  switch (how.nearest_mode) {
    case Interpolation::kPreferFloor:
      return std::ceil(source - kHalf);
    case Interpolation::kPreferCeil:
      return std::floor(source + kHalf);
    case Interpolation::kFloor:
      return std::floor(source);
    case Interpolation::kCeil:
      return std::ceil(source);
    default:
      return scale < 1 ? std::ceil(source) : std::floor(source);
  }
}

}  // namespace

ResizedAxis ResizedAxis::Between(int64_t in, int64_t out) {
  return {in, out, in == out ? 1 : static_cast<float>(out) / static_cast<float>(in)};
}

float ResizedAxis::Source(const Interpolation& how, int64_t output) const {
  const auto x = static_cast<float>(output);
  const auto extent = static_cast<float>(in);
  const auto length = static_cast<float>(out);
  const float centred = (x + 0.5F) / scale - 0.5F;
  switch (how.coordinate_transformation_mode) {
    case Interpolation::kHalfPixelSymmetric:
      return extent / 2 * (1 - static_cast<float>(out) / (scale * extent)) + centred;
    case Interpolation::kPytorchHalfPixel:
      return out > 1 ? centred : 0;
    case Interpolation::kAlignCorners:
      return out > 1 ? x * (extent - 1) / (length - 1) : 0;
    case Interpolation::kAsymmetric:
      return x / scale;
    case Interpolation::kHalfPixelForNearest:
      return (x + 0.5F) / scale;
    case Interpolation::kCrop:
      return out > 1 ? start * (extent - 1) + x * (end - start) * (extent - 1) / (length - 1)
                     : (start + end) * (extent - 1) / 2;
    default:
      return centred;
  }
}

kernel::AxisTaps ResizedAxis::Taps(const Interpolation& how) const {
  kernel::AxisTaps taps;
  if (in == out && scale == 1 && start == 0 && end == 1) return taps;
  const auto inside = [&](int64_t input) { return std::clamp<int64_t>(input, 0, in - 1); };
  // Antialiasing stretches the filter over all the inputs that an output replaces.
  const float squeeze = how.antialias ? std::min(scale, 1.0F) : 1;
  const bool cubic = how.mode == Interpolation::kCubic;
  const auto reach = static_cast<int64_t>(std::ceil((cubic ? 2.0F : 1.0F) / squeeze));
  taps.count = how.mode == Interpolation::kNearest ? 1 : 2 * reach;
  taps.inputs.reserve(out * taps.count);
  taps.weights.reserve(out * taps.count);
  for (int64_t output = 0; output < out; ++output) {
    // Only a crop lies further out, and its results there are replaced.
    const float source = std::clamp(Source(how, output), -1.0F, static_cast<float>(in));
    if (how.mode == Interpolation::kNearest) {
      taps.inputs.push_back(inside(static_cast<int64_t>(Nearest(how, source, scale))));
      taps.weights.push_back(1);
      continue;
    }
    const int64_t first = static_cast<int64_t>(std::floor(source)) + 1 - reach;
    float sum = 0;
    for (int64_t input = first; input < first + taps.count; ++input) {
      const float distance = (static_cast<float>(input) - source) * squeeze;
      const float weight =
          cubic ? kernel::CubicWeight(distance, how.cubic_coeff_a) : kernel::LinearWeight(distance);
      taps.inputs.push_back(inside(input));
      taps.weights.push_back(how.exclude_outside && inside(input) != input ? 0 : weight);
      sum += taps.weights.back();
    }
    if ((how.antialias || how.exclude_outside) && sum != 0) {
      std::for_each(taps.weights.end() - taps.count, taps.weights.end(),
                    [&](float& weight) { weight /= sum; });
    }
  }
  return taps;
}

}  // namespace requant
