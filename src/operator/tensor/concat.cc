// Concat, float and quantized.

#include "operator/quantization/ranges.h"

namespace requant {
namespace {

struct ConcatParam : dmlc::Parameter<ConcatParam> {
  int num_args;
  int dim;

  DMLC_DECLARE_PARAMETER(ConcatParam) {
    DMLC_DECLARE_FIELD(num_args).set_lower_bound(1).describe("The number of tensors.");
    DMLC_DECLARE_FIELD(dim).set_default(1).describe("The axis along which they are joined.");
  }
};
REQUANT_REGISTER_PARAMETER(ConcatParam);

int PartCount(const Node& node) { return node.param<ConcatParam>().num_args; }

Names PartNames(const Node& node) { return NumberedNames("arg", PartCount(node)); }

Shapes ConcatShape(const Node& node, InputShapes& in) {
  Shape joined = in[0];
  const int axis = ResolveAxis(node.param<ConcatParam>().dim, joined);
  for (int part = 1; part < PartCount(node); ++part) {
    Shape expected = in[0];
    if (in[part].rank() == joined.rank()) expected[axis] = in[part][axis];
    in.Expect(part, expected);
    joined[axis] += expected[axis];
  }
  return {joined};
}

/// Calls `write(part, its place in the output)`.
template <class Write>
void ForEachPart(const OpCall& call, const Write& write) {
  const int axis = ResolveAxis(call.node.param<ConcatParam>().dim, call.out[0].shape());
  int64_t start = 0;
  for (int part = 0; part < PartCount(call.node); ++part) {
    write(part, StartingAt(call.out[0], axis, start));
    start += call.in[part].shape()[axis];
  }
}

void CopyPart(const Tensor& part, const StridedData& place) {
  CopyStrided(part.shape(), SizeOf(part.dtype()), {part.raw(), part.strides()}, place);
}

int RangeInput(const Node& node, int part) { return PartCount(node) + 2 * part; }

Quantized Part(const OpCall& call, int part) {
  return Quantized::In(call, part, RangeInput(call.node, part));
}

Names QuantizedNames(const Node& node) {
  Names names = PartNames(node);
  for (const std::string& part : PartNames(node)) {
    names.insert(names.end(), {part + "_min", part + "_max"});
  }
  return names;
}

DTypes QuantizedTypes(const Node& node, const DTypes& in) {
  for (int part = 0; part < PartCount(node); ++part) {
    RequireQuantized(node, in, part, RangeInput(node, part), kByteTypes);
  }
  return WithRange(std::count(in.begin(), in.end(), DType::kInt8) > 0 ? DType::kInt8
                                                                      : DType::kUint8);
}

bool JoinRanges(const OpCall& call) {
  Range all;
  for (int part = 0; part < PartCount(call.node); ++part) {
    if (!Part(call, part).range_is_known()) return false;
    all = {std::min(all.min, Part(call, part).range().min),
           std::max(all.max, Part(call, part).range().max)};
  }
  Quantized::Out(call).SetRange(all);
  return true;
}

void QuantizedConcat(const OpCall& call) {
  JoinRanges(call);
  const DType dtype = call.out[0].dtype();
  const Encoding out = Quantized::Out(call).encoding();
  ForEachPart(call, [&](int part, const StridedData& place) {
    const Tensor& codes = call.in[part];
    const Encoding in = Part(call, part).encoding();
    float factor = FactorBetween(in, out.scale);
    if (codes.dtype() == dtype && factor == 1 && in.zero_point == out.zero_point) {
      return CopyPart(codes, place);
    }
    kernel::Combine(kernel::Formula::kScale, {codes, in.zero_point, kernel::OneFactor(factor)}, {},
                    codes.shape(), dtype, place, out);
  });
}

}  // namespace

REQUANT_REGISTER_OP(Concat)
    .describe("Joins tensors along an axis.")
    .alias({"concat"})
    .params<ConcatParam>()
    .inputs({"arg0", "arg1"}, PartNames)
    .set_attr<FInferShape>(ConcatShape)
    .set_attr<FInferType>(SameTypes)
    .set_attr<FCompute>([](const OpCall& call) {
      ForEachPart(call,
                  [&](int part, const StridedData& place) { CopyPart(call.in[part], place); });
    })
    .set_attr<FFollowsLayout>(true)
    .family(QuantizedAs("_contrib_quantized_concat"));

REQUANT_REGISTER_OP(_contrib_quantized_concat)
    .describe(
        "Joins 8-bit tensors in a range that holds all of theirs. The result is int8 if any of "
        "them is.")
    .params<ConcatParam>()
    .inputs({"arg0", "arg1", "arg0_min", "arg0_max", "arg1_min", "arg1_max"}, QuantizedNames)
    .family(OneQuantizedOutput)
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      for (int part = 0; part < PartCount(node); ++part) ExpectOneRange(in, RangeInput(node, part));
      return WithRange(ConcatShape(node, in)[0]);
    })
    .set_attr<FInferType>(QuantizedTypes)
    .set_attr<FInferRange>(JoinRanges)
    .set_attr<FCompute>(QuantizedConcat)
    .set_attr<FFollowsLayout>(true)
    .set_attr<FSharesRangeWithInputs>(Always);

}  // namespace requant
