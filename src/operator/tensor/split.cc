// Operators that cut an axis into several outputs.

#include "operator/tensor/split.h"

#include "operator/tensor/moves.h"

namespace requant {
namespace {

struct SplitAxisParam : dmlc::Parameter<SplitAxisParam> {
  int axis;
  bool squeeze_axis;

  DMLC_DECLARE_PARAMETER(SplitAxisParam) {
    DMLC_DECLARE_FIELD(axis).set_default(1).describe("The axis to cut.");
    DMLC_DECLARE_FIELD(squeeze_axis)
        .set_default(false)
        .describe("Removes that axis, whose parts have extent 1.");
  }
};
REQUANT_REGISTER_PARAMETER(SplitAxisParam);

struct OutputCountParam : dmlc::Parameter<OutputCountParam> {
  int num_outputs;

  DMLC_DECLARE_PARAMETER(OutputCountParam) {
    DMLC_DECLARE_FIELD(num_outputs).set_lower_bound(1).describe("The number of parts.");
  }
};
REQUANT_REGISTER_PARAMETER(OutputCountParam);

struct BordersParam : dmlc::Parameter<BordersParam> {
  OptionalInts indices;
  int sections;

  DMLC_DECLARE_PARAMETER(BordersParam) {
    DMLC_DECLARE_FIELD(indices).describe("Where each part begins.");
    DMLC_DECLARE_FIELD(sections).set_default(0).set_lower_bound(0).describe(
        "If not 0, the number of parts. The first may be one longer than the others.");
  }
};
REQUANT_REGISTER_PARAMETER(BordersParam);

int SplitCount(const Node& node) {
  const auto* param = node.find_param<BordersParam>();
  if (param == nullptr) return node.param<OutputCountParam>().num_outputs;
  return param->sections > 0 ? param->sections : static_cast<int>(param->indices.size());
}

/// What decides where a part ends.
struct Cutting {
  const Node& node;
  int64_t extent;
  /// The second input's elements, or null.
  const int64_t* sizes;
};

/// Where part `part` begins, given where the one before it does. Part SplitCount is the end.
using Border = int64_t (*)(const Cutting&, int part, int64_t previous);

int64_t EqualBorder(const Cutting& cutting, int part, int64_t /*previous*/) {
  const int count = SplitCount(cutting.node);
  if (LeavesRemainder(cutting.extent, count)) {
    Fail("an axis of extent {} does not split into {} equal parts", cutting.extent, count);
  }
  return MultiplyExtents(DivideExtent(cutting.extent, count), part);
}

int64_t GivenBorder(const Cutting& cutting, int part, int64_t /*previous*/) {
  const auto& param = cutting.node.param<BordersParam>();
  const int64_t extent = cutting.extent;
  if (part == SplitCount(cutting.node)) return extent;
  if (param.sections == 0) return param.indices[part].value_or(0);
  if (IsOpen(extent)) return kUnknownExtent;
  return extent / param.sections * part + std::min<int64_t>(part, extent % param.sections);
}

int64_t ListedBorder(const Cutting& cutting, int part, int64_t previous) {
  const int64_t count = SplitCount(cutting.node);
  const int64_t extent = cutting.extent;
  if (part == 0) return 0;
  if (cutting.sizes == nullptr) {
    return IsOpen(extent) ? kUnknownExtent : std::min(CeilDiv(extent, count) * part, extent);
  }
  const int64_t size = cutting.sizes[part - 1];
  if (IsOpen(size) || IsOpen(previous)) return kUnknownExtent;
  const int64_t too_large = IsOpen(extent) ? int64_t{1} << 46 : extent + 1;
  const int64_t border = previous + std::clamp<int64_t>(size, -1, too_large);
  if (part == count && MustDiffer(border, extent)) {
    Fail("the sizes do not add up to the extent {}", extent);
  }
  return border;
}

int SplitAxis(const Node& node, const Shape& data) {
  const bool is_horizontal = node.Is("_npi_hsplit");
  return ResolveAxis(
      is_horizontal ? std::min(data.rank() - 1, 1) : node.param<SplitAxisParam>().axis, data);
}

void CheckNotedExtent(const Node& node, const Shape& data) {
  const auto note = node.attrs.find(kSplitExtentNote);
  const int64_t extent = data[SplitAxis(node, data)];
  if (note != node.attrs.end() && !IsOpen(extent) && note->second != std::to_string(extent)) {
    Fail("the sizes add up to {}, not to the extent {}", note->second, extent);
  }
}

View PartBetween(const Node& node, const Operands& in, int64_t begin, int64_t end) {
  const Shape& data = in.symbolic(0);
  const int cut = SplitAxis(node, data);
  const bool squeezes = node.param<SplitAxisParam>().squeeze_axis;
  const bool is_open = IsOpen(begin) || IsOpen(end);
  const int64_t length = !is_open ? end - begin : (squeezes ? 1 : kUnknownExtent);
  if (!is_open && (begin < 0 || length < 0 || (!IsOpen(data[cut]) && end > data[cut]) ||
                   (squeezes && length != 1))) {
    Fail("axis {} of data {} has no part from {} to {}{}", cut, data, begin, end,
         squeezes ? " of extent 1" : "");
  }
  const Shape strides = in.strides();
  View view;
  view.offset = begin * strides[cut];
  for (int axis = 0; axis < data.rank(); ++axis) {
    if (axis == cut && squeezes && data.rank() > 1) continue;
    view.Axis().Loop(axis == cut ? length : data[axis], strides[axis]);
  }
  return view;
}

/// Calls `visit(its number, its view)` for each part.
template <class Visit>
void ForEachSplitPart(const Node& node, const Operands& in, Border border, const Visit& visit) {
  const int count = SplitCount(node);
  const Shape& data = in.symbolic(0);
  Cutting cutting{node, data[SplitAxis(node, data)], nullptr};
  Tensor sizes;
  if (border == ListedBorder && in.shape(1).size() > 0) {
    if (in.shape(1) != Shape{count})
      Fail("sizes is {}, but there are {} parts", in.shape(1), count);
    sizes = in.symbolic_value(1);
    cutting.sizes = sizes.data<int64_t>();
  }
  int64_t begin = border(cutting, 0, 0);
  for (int part = 0; part < count; ++part) {
    const int64_t end = border(cutting, part + 1, begin);
    visit(part, PartBetween(node, in, std::exchange(begin, end), end));
  }
}

std::function<void(Op&)> SplitsAt(Border border) {
  return [border](Op& op) {
    op.params<SplitAxisParam>()
        .outputs({"output0", "output1"},
                 [](const Node& node) { return NumberedNames("output", SplitCount(node)); })
        .set_attr<FInferShape>([border](const Node& node, InputShapes& in) {
          CheckNotedExtent(node, in.symbolic(0));
          Shapes parts(SplitCount(node));
          ForEachSplitPart(node, Operands(in), border,
                           [&](int part, const View& view) { parts[part] = view.shape(); });
          return parts;
        })
        .set_attr<FInferType>(FirstType)
        .family(OfKind(OpKind::kMove))
        .set_attr<FCompute>([border](const OpCall& call) {
          ForEachSplitPart(call.node, Operands(call), border, [&](int part, const View& view) {
            view.Copy(call.in[0], call.out[part]);
          });
        })
        .set_attr<FFollowsLayout>(true);
  };
}

}  // namespace

REQUANT_REGISTER_OP(SliceChannel)
    .describe("Splits an axis into equal parts.")
    .alias({"split", "_npx_slice_channel"})
    .params<OutputCountParam>()
    .family(SplitsAt(EqualBorder));

REQUANT_REGISTER_OP(_split_v2)
    .describe("Splits an axis at given indices, or into a number of parts.")
    .alias({"_npi_split", "_npi_array_split", "_npi_dsplit"})
    .params<BordersParam>()
    .family(SplitsAt(GivenBorder))
    .family(AlsoMovesCodes);

REQUANT_REGISTER_OP(_npi_hsplit)
    .describe("_split_v2 of axis 1, or of a vector.")
    .params<BordersParam>()
    .family(SplitsAt(GivenBorder));

REQUANT_REGISTER_OP(_requant_dynamic_split)
    .describe(
        "Splits an axis into parts whose sizes are a tensor. If it is empty, only the last "
        "part may be shorter.")
    .inputs({"data", "sizes"})
    .params<OutputCountParam>()
    .family(SplitsAt(ListedBorder))
    .family(AlsoMovesCodes);

REQUANT_REGISTER_OP(_requant_quantized_split).family(MovesCodesLike("SliceChannel"));

}  // namespace requant
