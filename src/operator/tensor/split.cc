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

/// Where a part begins on an axis of this extent. Part PartCount is the end.
using Border = int64_t (*)(const Node&, const Operands&, int64_t extent, int part);

int64_t EqualBorder(const Node& node, const Operands& /*in*/, int64_t extent, int part) {
  if (IsOpen(extent)) return kUnknownExtent;
  if (extent % SplitCount(node) != 0) {
    Fail("an axis of extent {} does not split into {} equal parts", extent, SplitCount(node));
  }
  return extent / SplitCount(node) * part;
}

int64_t GivenBorder(const Node& node, const Operands& /*in*/, int64_t extent, int part) {
  const auto& param = node.param<BordersParam>();
  if (part == SplitCount(node)) return extent;
  if (param.sections == 0) return param.indices[part].value_or(0);
  if (IsOpen(extent)) return kUnknownExtent;
  return extent / param.sections * part + std::min<int64_t>(part, extent % param.sections);
}

int64_t ListedBorder(const Node& node, const Operands& in, int64_t extent, int part) {
  const int64_t count = SplitCount(node);
  if (in.shape(1).size() == 0) {
    return IsOpen(extent) ? kUnknownExtent : std::min(CeilDiv(extent, count) * part, extent);
  }
  if (in.shape(1) != Shape{count}) Fail("sizes is {}, but there are {} parts", in.shape(1), count);
  const Tensor listed = in.symbolic_value(1);
  const int64_t* sizes = listed.data<int64_t>();
  const int64_t too_large = IsOpen(extent) ? int64_t{1} << 46 : extent + 1;
  int64_t border = 0;
  for (int i = 0; i < part; ++i) {
    if (IsOpen(sizes[i])) return kUnknownExtent;
    border += std::clamp<int64_t>(sizes[i], -1, too_large);
  }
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

View PartOf(const Node& node, const Operands& in, Border border, int part) {
  const Shape& data = in.symbolic(0);
  const int cut = SplitAxis(node, data);
  const int64_t begin = border(node, in, data[cut], part);
  const int64_t end = border(node, in, data[cut], part + 1);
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

std::function<void(Op&)> SplitsAt(Border border) {
  return [border](Op& op) {
    op.params<SplitAxisParam>()
        .outputs({"output0", "output1"},
                 [](const Node& node) { return NumberedNames("output", SplitCount(node)); })
        .set_attr<FInferShape>([border](const Node& node, InputShapes& in) {
          CheckNotedExtent(node, in.symbolic(0));
          Shapes parts(SplitCount(node));
          for (int part = 0; part < SplitCount(node); ++part) {
            parts[part] = PartOf(node, Operands(in), border, part).shape();
          }
          return parts;
        })
        .set_attr<FInferType>(FirstType)
        .set_attr<FElementFlow>(FElementFlow::kMoved)
        .set_attr<FCompute>([border](const OpCall& call) {
          for (int part = 0; part < SplitCount(call.node); ++part) {
            PartOf(call.node, Operands(call), border, part).Copy(call.in[0], call.out[part]);
          }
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
