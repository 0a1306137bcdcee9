#include "kernel/elementwise/add_scalar.h"

#include <cfloat>

#include "kernel/elementwise/bytes.h"
#include "kernel/elementwise/combine.h"
#include "requant/plugin/format.h"

namespace requant::kernel {

ScalarSum::ScalarSum(const Encoding& in, double scalar)
    : in_(in), out_(in), moved_zero_point_(in.zero_point - std::nearbyint(scalar / in.scale)) {
  if (!std::isfinite(scalar)) Fail("the scalar is {}, but must be finite", scalar);
  const double lowest = std::min<double>(in.lowest, moved_zero_point_);
  const double highest = std::max<double>(in.highest, moved_zero_point_);
  const double scale = (highest - lowest) / (1.0 * in.highest - in.lowest) * in.scale;
  if (scale > FLT_MAX) Fail("the scalar {} is too large: no float32 scale holds the sum", scalar);
  out_.scale = static_cast<float>(scale);
  out_.zero_point =
      static_cast<int32_t>(std::clamp<double>(moved_zero_point_, in.lowest, in.highest));
}

void ScalarSum::Apply(const Tensor& in, bool relu, const Tensor& out) const {
  Encoding written = out_;
  if (relu) written.lowest = written.zero_point;
  if (moved_zero_point_ == out_.zero_point) {
    Clamp(in.As(out.layout()), written.lowest, written.highest, out);
    return;
  }
  const double ratio = double{in_.scale} / out_.scale;
  float factor = Factor(ratio);
  // Up to here, the kernels subtract a zero point from a byte exactly.
  constexpr double kFarthestZeroPoint = 0x1p22;
  if (std::abs(moved_zero_point_) <= kFarthestZeroPoint) {
    const auto zero_point = static_cast<int32_t>(moved_zero_point_);
    Combine(Formula::kScale, {in, zero_point, OneFactor(factor)}, {}, out, written);
  } else {
    float shift = Factor(-moved_zero_point_ * ratio);
    Combine(Formula::kShift, {in, 0, OneFactor(factor)}, {{}, 0, OneFactor(shift)}, out, written);
  }
}

}  // namespace requant::kernel
