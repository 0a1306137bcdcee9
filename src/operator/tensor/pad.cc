// Pad, float and quantized.

#include "operator/quantization/ranges.h"

namespace requant {
namespace {

struct PadParam : dmlc::Parameter<PadParam> {
  enum Mode { kConstant, kEdge, kReflect };
  int mode;
  OptionalInts pad_width;
  double constant_value;

  DMLC_DECLARE_PARAMETER(PadParam) {
    DMLC_DECLARE_FIELD(mode)
        .add_enum("constant", kConstant)
        .add_enum("edge", kEdge)
        .add_enum("reflect", kReflect)
        .describe("What the border holds.");
    DMLC_DECLARE_FIELD(pad_width).describe("For each axis, the width before and the width after.");
    DMLC_DECLARE_FIELD(constant_value).set_default(0).describe("For the mode constant.");
  }

  int64_t before(int axis) const { return pad_width[2 * static_cast<size_t>(axis)].value_or(0); }
  int64_t after(int axis) const { return pad_width[2 * static_cast<size_t>(axis) + 1].value_or(0); }
};
REQUANT_REGISTER_PARAMETER(PadParam);

Shapes PadShape(const Node& node, InputShapes& in) {
  const auto& param = node.param<PadParam>();
  Shape shape = in[0];
  if (static_cast<int>(param.pad_width.size()) != 2 * shape.rank()) {
    Fail("pad_width has {} values, but data {} needs two for each axis", param.pad_width.size(),
         shape);
  }
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const auto [narrower, wider] = std::minmax({param.before(axis), param.after(axis)});
    const int64_t most = param.mode == PadParam::kReflect ? std::max<int64_t>(shape[axis] - 1, 0)
                         : param.mode == PadParam::kEdge && shape[axis] == 0 ? 0
                                                                             : INT32_MAX;
    if (narrower < 0 || wider > most) {
      Fail("axis {} of data {} takes a border of 0 to {}", axis, in[0], most);
    }
    shape[axis] += narrower + wider;
  }
  return {shape};
}

/// Copies the data into the middle, and then grows it by its two borders, axis after axis.
void PadWith(const OpCall& call, double constant) {
  const auto& param = call.node.param<PadParam>();
  const Tensor& in = call.in[0];
  const Tensor& out = call.out[0];
  const auto bytes = static_cast<int64_t>(SizeOf(in.dtype()));
  const Shape strides = out.strides();
  uint64_t element = 0;
  ConvertElements(&constant, DType::kFloat64, &element, in.dtype(), 1);

  Shape filled = in.shape();
  auto* corner = static_cast<std::byte*>(out.raw());
  for (int axis = 0; axis < filled.rank(); ++axis) {
    corner += param.before(axis) * strides[axis] * bytes;
  }
  CopyStrided(filled, bytes, {in.raw(), in.strides()}, {corner, strides});

  for (int axis = 0; axis < filled.rank(); ++axis) {
    // Writes `width` slices outwards from the slice `edge`.
    const auto grow = [&](int64_t edge, int64_t direction, int64_t width) {
      if (width == 0) return;
      const int64_t outwards = direction * strides[axis];
      std::byte* start = corner + edge * strides[axis] * bytes;
      StridedData from{start, strides};
      StridedData to{start + outwards * bytes, strides};
      to.strides[axis] = outwards;
      from.strides[axis] = param.mode == PadParam::kReflect ? -outwards : 0;
      if (param.mode == PadParam::kReflect) from.data = start - outwards * bytes;
      if (param.mode == PadParam::kConstant) from = {&element, Shape::Filled(filled.rank(), 0)};
      Shape border = filled;
      border[axis] = width;
      CopyStrided(border, bytes, from, to);
    };
    grow(0, -1, param.before(axis));
    grow(filled[axis] - 1, 1, param.after(axis));
    corner -= param.before(axis) * strides[axis] * bytes;
    filled[axis] = out.shape()[axis];
  }
}

double ConstantOf(const Node& node) { return node.param<PadParam>().constant_value; }

void QuantizedPad(const OpCall& call) {
  PassRange(call);
  PadWith(call, QuantizeValue(static_cast<float>(ConstantOf(call.node)),
                              Quantized::Out(call).encoding()));
}

}  // namespace

REQUANT_REGISTER_OP(Pad)
    .describe("Adds a border: a constant, the edge, or a reflection.")
    .alias({"pad"})
    .params<PadParam>()
    .set_attr<FInferShape>(PadShape)
    .set_attr<FInferType>(SameTypes)
    .set_attr<FCompute>([](const OpCall& call) { PadWith(call, ConstantOf(call.node)); })
    .set_attr<FFollowsLayout>(true);

REQUANT_REGISTER_OP(_requant_quantized_pad)
    .family(MovesCodesLike("Pad"))
    .set_attr<FCompute>(QuantizedPad);

// Only zero is sure to lie in the data's range.
REQUANT_EXTEND_OP(Pad).set_attr<FQuantizedOp>([](const Node& node) {
  const bool fits = node.param<PadParam>().mode != PadParam::kConstant || ConstantOf(node) == 0;
  return fits ? std::optional(TwinOf(node, "_requant_quantized_pad")) : std::nullopt;
});

}  // namespace requant
