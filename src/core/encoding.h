#pragma once

// The one home of the arithmetic between real values and codes. docs/arithmetic.md derives it.

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>

#include "requant/tensor.h"

namespace requant {

struct Range {
  float min = 0;
  float max = 0;

  float magnitude() const { return std::max(std::abs(min), std::abs(max)); }
  bool operator==(const Range& other) const { return min == other.min && max == other.max; }
};

/// A code q means scale * (q - zero_point). Results saturate to [lowest, highest].
struct Encoding {
  float scale = 1;
  int32_t zero_point = 0;
  int32_t lowest = 0;
  int32_t highest = 0;

  /// Whether the range was too small for a scale, so that every code means zero.
  bool empty() const { return lowest == highest; }
};

/// The scale is always finite and positive, and so is its inverse. Throws for a range that is
/// reversed or not finite, and for a type that holds no codes.
Encoding EncodingOf(Range range, DType dtype);

/// A scale and zero point as they are, with every code of the type in use.
Encoding EncodingOf(float scale, int32_t zero_point, DType dtype);

/// The symmetric range that gives `scale` back, within one ulp, for int8 or int32.
Range SymmetricRange(double scale, DType dtype);

/// A ratio of scales as the kernels take it. It is capped so that no product with it overflows.
float Factor(double ratio);

/// round(steps) + zero_point, to nearest with ties to even, and saturated. NaN counts as zero.
inline int32_t RoundToCode(float steps, const Encoding& encoding) {
  const double rounded = std::isnan(steps) ? 0.0 : std::nearbyint(steps);
  return static_cast<int32_t>(
      std::clamp<double>(rounded + encoding.zero_point, encoding.lowest, encoding.highest));
}

inline int32_t QuantizeValue(float value, const Encoding& encoding) {
  return RoundToCode(value / encoding.scale, encoding);
}

/// EncodingOf for uint8 and a valid range, for loops over many.
inline Encoding Uint8EncodingOf(Range range) {
  const float lower = std::min(range.min, 0.0F);
  const auto scale = static_cast<float>((double{std::max(range.max, 0.0F)} - lower) / UINT8_MAX);
  if (scale < FLT_MIN) return {FLT_MIN, 0, 0, 0};
  const auto zero_point = static_cast<int32_t>(std::nearbyint(-lower / scale));
  return {scale, std::min<int32_t>(zero_point, UINT8_MAX), 0, UINT8_MAX};
}

/// The real size of one step when codes are read.
inline float StepOf(const Encoding& encoding) { return encoding.empty() ? 0 : encoding.scale; }

inline float DequantizeValue(int32_t code, const Encoding& encoding) {
  return static_cast<float>(int64_t{code} - encoding.zero_point) * StepOf(encoding);
}

}  // namespace requant
