// The sum and the product of two quantized tensors.

#include "operator/quantization/output_param.h"

namespace requant {
namespace {

Quantized Left(const OpCall& call) { return Quantized::In(call, 0, 2); }
Quantized Right(const OpCall& call) { return Quantized::In(call, 1, 4); }

bool InputRangesAreKnown(const OpCall& call) {
  return Left(call).range_is_known() && Right(call).range_is_known();
}

/// As in MXNet, "auto" is uint8 only if both inputs are.
DTypes ElemwiseTypes(const Node& node, const DTypes& in, const DTypes& allowed) {
  RequireQuantized(node, in, 0, 2, allowed);
  RequireQuantized(node, in, 1, 4, allowed);
  if (HasFloatOutput(node)) return {DType::kFloat32};
  if (!CalibratedRange(node)) return WithRange(DType::kInt32);
  const bool is_unsigned = in[0] == DType::kUint8 && in[1] == DType::kUint8;
  return WithRange(OutputAttrsOf(node).TypeOr(is_unsigned ? DType::kUint8 : DType::kInt8));
}

Shapes AddShape(const Node& /*node*/, InputShapes& in) {
  ExpectRanges(in, 2, in.symbolic(0));
  ExpectRanges(in, 4, in.symbolic(1));
  return WithRange(BroadcastShapes(in.symbolic(0), in.symbolic(1)));
}

bool AddRange(const OpCall& call) {
  if (WriteCalibratedRange(call)) return true;
  if (!InputRangesAreKnown(call)) return false;
  Quantized::Out(call).SetRange({0, Left(call).reach() + Right(call).reach()});
  return true;
}

template <bool kRelu>
void Add(const OpCall& call) {
  AddRange(call);
  Encoding out = Quantized::Out(call).encoding();
  if (kRelu) out.lowest = out.zero_point;
  ScratchPieces scratch(call.scratch);
  const kernel::Term left = Left(call).InStepsOf(out.scale, scratch);
  kernel::Combine(kernel::Formula::kAdd, left, Right(call).InStepsOf(out.scale, scratch),
                  call.out[0], out);
}

Shapes MultiplyShape(const Node& node, InputShapes& in) {
  ExpectOneRange(in, 2);
  ExpectOneRange(in, 4);
  const Shape shape = BroadcastShapes(in.symbolic(0), in.symbolic(1));
  return HasFloatOutput(node) ? Shapes{shape} : WithRange(shape);
}

double ProductStep(const OpCall& call) {
  return double{StepOf(Left(call).encoding())} * StepOf(Right(call).encoding());
}

bool MultiplyRange(const OpCall& call) {
  if (HasFloatOutput(call.node)) return false;
  if (WriteCalibratedRange(call)) return true;
  if (!InputRangesAreKnown(call)) return false;
  Quantized::Out(call).SetRange(SymmetricRange(ProductStep(call), DType::kInt32));
  return true;
}

void Multiply(const OpCall& call) {
  const Encoding out = MultiplyRange(call) ? Quantized::Out(call).encoding() : Encoding{};
  // An int32 result is the product of the codes itself.
  float factor = call.out[0].dtype() == DType::kInt32 ? 1 : Factor(ProductStep(call) / out.scale);
  kernel::Combine(kernel::Formula::kMultiply,
                  {call.in[0], Left(call).zero_point(), kernel::OneFactor(factor)},
                  {call.in[1], Right(call).zero_point(), {}}, call.out[0], out);
}

void TwoQuantizedInputs(Op& op) {
  op.inputs({"lhs", "rhs", "lhs_min", "lhs_max", "rhs_min", "rhs_max"})
      .params<OutputParam>()
      .set_attr<FFollowsLayout>(true)
      .set_attr<FMixesLayouts>(true)
      .set_attr<FInPlace>(FirstInput)
      .set_attr<FNeedRequantize>(true)
      .set_attr<FRangeSource>(Constantly(RangeSource::kCalibration));
}

void Adds(Op& op) {
  op.family(TwoQuantizedInputs)
      .family(OneQuantizedOutput)
      .set_attr<FInferShape>(AddShape)
      .set_attr<FInferType>(
          [](const Node& node, const DTypes& in) { return ElemwiseTypes(node, in, kCodeTypes); })
      .set_attr<FQuantized>(QuantizedFrom::kCodes)
      .set_attr<FInferRange>(AddRange)
      .set_attr<FResourceRequest>(
          [](const OpCall& call) { return Left(call).factor_bytes() + Right(call).factor_bytes(); })
      .set_attr<FQuantizedInput>([](const Node&, int) {
        return QuantizedInput{/*stays_float=*/false, /*takes_accumulators=*/true};
      });
}

}  // namespace

REQUANT_REGISTER_OP(_contrib_quantized_elemwise_add)
    .describe(
        "Adds int8, uint8 or int32 codes, with broadcasting. The sum is 8-bit in a calibrated "
        "range, and else int32.")
    .alias({"_contrib_quantized_npi_add"})
    .family(Adds)
    .set_attr<FCompute>(Add<false>)
    .set_attr<FElementFunction>(Constantly(ElementFunction{"add", 2}))
    .set_attr<FFloatOp>(FloatOp("broadcast_add"))
    .set_attr<FFusedOp>("_requant_quantized_add_relu");

REQUANT_REGISTER_OP(_requant_quantized_add_relu)
    .describe("_contrib_quantized_elemwise_add, with no code below the zero point.")
    .family(Adds)
    .set_attr<FCompute>(Add<true>)
    .set_attr<FFloatOp>(FloatOpWithRelu("broadcast_add"));

REQUANT_REGISTER_OP(_contrib_quantized_elemwise_mul)
    .describe(
        "Multiplies int8 or uint8 codes, with broadcasting. The product is 8-bit in a calibrated "
        "range, float32 with enable_float_output, and else int32.")
    .family(TwoQuantizedInputs)
    .params<FloatOutputParam>()
    .family(FloatOrQuantizedOutput)
    .set_attr<FInferShape>(MultiplyShape)
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      return ElemwiseTypes(node, in, kByteTypes);
    })
    .set_attr<FQuantized>(QuantizedFrom::kCodes)
    .set_attr<FInferRange>(MultiplyRange)
    .set_attr<FCompute>(Multiply)
    .set_attr<FFloatOp>(FloatOp("broadcast_mul"));

}  // namespace requant
