// The sum of quantized data and a constant. Its range follows from the data's, without calibration.

#include <cfloat>

#include "kernel/elementwise/add_scalar.h"
#include "operator/quantization/ranges.h"

namespace requant {
namespace {

struct AddScalarParam : dmlc::Parameter<AddScalarParam> {
  double scalar;

  DMLC_DECLARE_PARAMETER(AddScalarParam) {
    DMLC_DECLARE_FIELD(scalar).describe("The constant, which must be finite.");
  }
};
REQUANT_REGISTER_PARAMETER(AddScalarParam);

double ScalarOf(const Node& node) {
  const double scalar = node.param<AddScalarParam>().scalar;
  if (!std::isfinite(scalar)) Fail("the scalar is {}, but must be finite", scalar);
  return scalar;
}

/// Rounding alone can take an end past the largest float, which masks use as their scalar.
float RangeEnd(double end) {
  if (std::abs(end) > FLT_MAX * (1 + 0x1p-22)) {
    Fail("the sum reaches {}, beyond float32. Use a smaller scalar", end);
  }
  return static_cast<float>(std::clamp<double>(end, -FLT_MAX, FLT_MAX));
}

/// Only uint8 has a zero point to move, and only if its range is not empty.
bool MovesZeroPoint(const Quantized& in) {
  return in.data.dtype() == DType::kUint8 && !in.encoding().empty();
}

Range SumRange(const Quantized& in, double scalar) {
  if (MovesZeroPoint(in)) {
    const Encoding sum = kernel::ScalarSum(in.encoding(), scalar).encoding();
    if (sum.zero_point == in.encoding().zero_point && sum.scale == in.encoding().scale) {
      return in.range();
    }
    return {RangeEnd(double{sum.scale} * (sum.lowest - sum.zero_point)),
            RangeEnd(double{sum.scale} * (sum.highest - sum.zero_point))};
  }
  const double reach = in.encoding().empty() ? 0 : in.reach();
  return {RangeEnd(std::min(scalar - reach, 0.0)), RangeEnd(std::max(scalar + reach, 0.0))};
}

bool WriteRange(const OpCall& call) {
  const Quantized in = Quantized::In(call, 0, 1);
  if (!in.range_is_known()) return false;
  Quantized::Out(call).SetRange(SumRange(in, ScalarOf(call.node)));
  return true;
}

template <bool kRelu>
void AddScalar(const OpCall& call) {
  WriteRange(call);
  const Quantized in = Quantized::In(call, 0, 1);
  const double scalar = ScalarOf(call.node);
  if (MovesZeroPoint(in)) {
    kernel::ScalarSum(in.encoding(), scalar).Apply(in.data, kRelu, call.out[0]);
    return;
  }
  Encoding out = Quantized::Out(call).encoding();
  if (kRelu) out.lowest = out.zero_point;
  float factor = FactorBetween(in.encoding(), out.scale);
  float shift = Factor(scalar / out.scale);
  kernel::Combine(kernel::Formula::kShift, {in.data, 0, kernel::OneFactor(factor)},
                  {{}, 0, kernel::OneFactor(shift)}, call.out[0], out);
}

void AddsScalar(Op& op) {
  op.params<AddScalarParam>()
      .family(OneQuantizedInput)
      .family(OneQuantizedOutput)
      .set_attr<FInferShape>([](const Node&, InputShapes& in) {
        ExpectOneRange(in, 1);
        return WithRange(in.symbolic(0));
      })
      .set_attr<FInferType>([](const Node& node, const DTypes& in) {
        RequireQuantized(node, in, 0, 1, kByteTypes);
        return WithRange(in[0]);
      })
      .set_attr<FQuantized>(QuantizedFrom::kCodes)
      .set_attr<FInferRange>(WriteRange)
      .set_attr<FFollowsLayout>(true)
      .set_attr<FInPlace>(FirstInput);
}

}  // namespace

REQUANT_REGISTER_OP(_requant_quantized_add_scalar)
    .describe(
        "Adds a constant to codes. For uint8 it moves the zero point, and widens the range only if "
        "it must. For int8 it takes the smallest symmetric range that holds the sum.")
    .family(AddsScalar)
    .set_attr<FCompute>(AddScalar<false>)
    .set_attr<FFloatOp>(FloatOp("_plus_scalar"))
    .set_attr<FFusedOp>("_requant_quantized_add_scalar_relu");

REQUANT_REGISTER_OP(_requant_quantized_add_scalar_relu)
    .describe("_requant_quantized_add_scalar, with no code below the zero point.")
    .family(AddsScalar)
    .set_attr<FCompute>(AddScalar<true>)
    .set_attr<FFloatOp>(FloatOpWithRelu("_plus_scalar"));

}  // namespace requant
