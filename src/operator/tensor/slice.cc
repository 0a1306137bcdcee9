// Operators that take parts of a tensor.

#include "operator/quantization/ranges.h"

namespace requant {
namespace {

struct SliceParam : dmlc::Parameter<SliceParam> {
  OptionalInts begin;
  OptionalInts end;
  OptionalInts step;

  DMLC_DECLARE_PARAMETER(SliceParam) {
    DMLC_DECLARE_FIELD(begin).describe("For each of the first axes, as in Python.");
    DMLC_DECLARE_FIELD(end).describe("Likewise.");
    DMLC_DECLARE_FIELD(step).set_default({}).describe("Likewise.");
  }
};
REQUANT_REGISTER_PARAMETER(SliceParam);

struct SliceAxisParam : dmlc::Parameter<SliceAxisParam> {
  int axis;
  int begin;
  std::optional<int> end;

  DMLC_DECLARE_PARAMETER(SliceAxisParam) {
    DMLC_DECLARE_FIELD(axis).describe("The axis to cut.");
    DMLC_DECLARE_FIELD(begin).describe("As in Python.");
    DMLC_DECLARE_FIELD(end).describe("Likewise.");
  }
};
REQUANT_REGISTER_PARAMETER(SliceAxisParam);

struct SplitParam : dmlc::Parameter<SplitParam> {
  int num_outputs;
  int axis;
  bool squeeze_axis;

  DMLC_DECLARE_PARAMETER(SplitParam) {
    DMLC_DECLARE_FIELD(num_outputs).set_lower_bound(1).describe("The number of equal parts.");
    DMLC_DECLARE_FIELD(axis).set_default(1).describe("The axis to cut.");
    DMLC_DECLARE_FIELD(squeeze_axis)
        .set_default(false)
        .describe("Removes that axis, whose parts have extent 1.");
  }
};
REQUANT_REGISTER_PARAMETER(SplitParam);

/// The elements that a slice takes.
struct Selection {
  explicit Selection(const Shape& data)
      : shape(data), first(Shape::Filled(data.rank(), 0)), step(Shape::Filled(data.rank(), 1)) {}

  /// Python's rules.
  void Cut(int axis, std::optional<int64_t> begin, std::optional<int64_t> end, int64_t by) {
    if (by == 0) Fail("a step is 0");
    const int64_t extent = shape[axis];
    by = std::clamp(by, -extent - 1, extent + 1);
    const int64_t lowest = by > 0 ? 0 : -1;
    const int64_t highest = extent + lowest;
    const auto place = [&](int64_t index) {
      return std::clamp(index < 0 ? index + extent : index, lowest, highest);
    };
    first[axis] = begin ? place(*begin) : (by > 0 ? lowest : highest);
    const int64_t stop = end ? place(*end) : (by > 0 ? highest : lowest);
    step[axis] = by;
    shape[axis] = CeilDiv(std::max<int64_t>(by > 0 ? stop - first[axis] : first[axis] - stop, 0),
                          std::abs(by));
  }

  Shape shape;
  Shape first;
  Shape step;
};

Selection SelectionOf(const Node& node, const Shape& data) {
  Selection selection(data);
  if (const auto* param = node.find_param<SliceAxisParam>()) {
    selection.Cut(ResolveAxis(param->axis, data), param->begin, param->end, 1);
    return selection;
  }
  const auto& param = node.param<SliceParam>();
  if (param.end.size() != param.begin.size() || param.step.size() > param.begin.size()) {
    Fail("begin, end and step differ in length");
  }
  for (size_t axis = 0; axis < param.begin.size(); ++axis) {
    selection.Cut(ResolveAxis(static_cast<int64_t>(axis), data), param.begin[axis], param.end[axis],
                  axis < param.step.size() ? param.step[axis].value_or(1) : 1);
  }
  return selection;
}

void Slice(const OpCall& call) {
  const Tensor& in = call.in[0];
  const Tensor& out = call.out[0];
  if (out.size() == 0) return;
  const Selection selection = SelectionOf(call.node, in.shape());
  const auto element_bytes = static_cast<int64_t>(SizeOf(in.dtype()));
  auto* first = static_cast<std::byte*>(in.raw());
  Shape strides = in.strides();
  for (int axis = 0; axis < strides.rank(); ++axis) {
    first += selection.first[axis] * strides[axis] * element_bytes;
    strides[axis] *= selection.step[axis];
  }
  CopyStrided(out.shape(), element_bytes, {first, strides}, {out.raw(), out.strides()});
}

void Slices(Op& op) {
  op.set_attr<FInferShape>(
        [](const Node& node, InputShapes& in) { return Shapes{SelectionOf(node, in[0]).shape}; })
      .set_attr<FInferType>(SameTypes)
      .set_attr<FCompute>(Slice)
      .set_attr<FFollowsLayout>(true);
}

Shape Without(const Shape& values, int axis) {
  Shape rest;
  for (int index = 0; index < values.rank(); ++index) {
    if (index != axis) rest.push_back(values[index]);
  }
  return rest;
}

Shapes SplitShape(const Node& node, InputShapes& in) {
  const auto& param = node.param<SplitParam>();
  Shape part = in[0];
  const int axis = ResolveAxis(param.axis, part);
  if (part[axis] % param.num_outputs != 0 ||
      (param.squeeze_axis && part[axis] != param.num_outputs)) {
    Fail("axis {} of data {} does not split into {} parts{}", axis, part, param.num_outputs,
         param.squeeze_axis ? " of extent 1" : "");
  }
  part[axis] /= param.num_outputs;
  Shapes parts(param.num_outputs,
               param.squeeze_axis && part.rank() > 1 ? Without(part, axis) : part);
  return parts;
}

void Split(const OpCall& call) {
  const auto& param = call.node.param<SplitParam>();
  const Tensor& in = call.in[0];
  const int axis = ResolveAxis(param.axis, in.shape());
  for (int part = 0; part < param.num_outputs; ++part) {
    const Tensor& out = call.out[part];
    StridedData from = StartingAt(in, axis, in.shape()[axis] / param.num_outputs * part);
    if (out.shape().rank() < in.shape().rank()) from.strides = Without(from.strides, axis);
    CopyStrided(out.shape(), SizeOf(in.dtype()), from, {out.raw(), out.strides()});
  }
}

}  // namespace

REQUANT_REGISTER_OP(slice)
    .describe("Slices as Python does.")
    .alias({"crop"})
    .params<SliceParam>()
    .family(Slices);

REQUANT_REGISTER_OP(slice_axis)
    .describe("Slices one axis.")
    .params<SliceAxisParam>()
    .family(Slices);

REQUANT_REGISTER_OP(SliceChannel)
    .describe("Splits an axis into equal parts.")
    .alias({"split"})
    .params<SplitParam>()
    .outputs({"output0", "output1"},
             [](const Node& node) {
               return NumberedNames("output", node.param<SplitParam>().num_outputs);
             })
    .set_attr<FInferShape>(SplitShape)
    .set_attr<FInferType>(SameTypes)
    .set_attr<FCompute>(Split)
    .set_attr<FFollowsLayout>(true);

REQUANT_REGISTER_OP(_requant_quantized_slice).family(MovesCodesLike("slice"));
REQUANT_REGISTER_OP(_requant_quantized_slice_axis).family(MovesCodesLike("slice_axis"));
REQUANT_REGISTER_OP(_requant_quantized_split).family(MovesCodesLike("SliceChannel"));

}  // namespace requant
