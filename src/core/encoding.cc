#include "core/encoding.h"

#include <cfloat>

#include "requant/plugin/format.h"

namespace requant {
namespace {

Encoding FullEncoding(DType dtype) {
  switch (dtype) {
    case DType::kUint8:
      return {1, 0, 0, UINT8_MAX};
    case DType::kInt8:
      return {1, 0, INT8_MIN, INT8_MAX};
    case DType::kInt16:
      return {1, 0, INT16_MIN, INT16_MAX};
    case DType::kInt32:
      return {1, 0, INT32_MIN, INT32_MAX};
    default:
      Fail("quantized data must be int8, uint8, int16 or int32, but is {}", dtype);
  }
}

}  // namespace

Encoding EncodingOf(Range range, DType dtype) {
  if (!std::isfinite(range.min) || !std::isfinite(range.max) || range.min > range.max) {
    Fail("the range [{}, {}] is invalid: both ends must be finite, and the minimum come first",
         range.min, range.max);
  }
  if (dtype == DType::kUint8) return Uint8EncodingOf(range);
  Encoding encoding = FullEncoding(dtype);
  encoding.scale = static_cast<float>(double{range.magnitude()} / encoding.highest);
  if (encoding.scale < FLT_MIN) return {FLT_MIN, 0, 0, 0};
  if (dtype != DType::kInt32) encoding.lowest = -encoding.highest;
  return encoding;
}

Encoding EncodingOf(float scale, int32_t zero_point, DType dtype) {
  // Only graphs have int16 codes, and they go by ranges.
  if (dtype == DType::kInt16) Fail("quantized data must be int8, uint8 or int32, but is {}", dtype);
  Encoding encoding = FullEncoding(dtype);
  if (!std::isnormal(scale) || scale < 0) {
    Fail("the scale is {}, but must be finite and at least {}", scale, FLT_MIN);
  }
  if (zero_point < encoding.lowest || zero_point > encoding.highest) {
    Fail("the zero point is {}, but for {} it must be from {} to {}", zero_point, dtype,
         encoding.lowest, encoding.highest);
  }
  encoding.scale = scale;
  encoding.zero_point = zero_point;
  return encoding;
}

Range SymmetricRange(double scale, DType dtype) {
  const auto magnitude = static_cast<float>(scale * FullEncoding(dtype).highest);
  return {-magnitude, magnitude};
}

float Factor(double ratio) {
  constexpr double kLargest = 0x1p60;
  return static_cast<float>(std::clamp(ratio, -kLargest, kLargest));
}

}  // namespace requant
