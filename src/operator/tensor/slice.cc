// Operators that take parts of a tensor.

#include "operator/tensor/moves.h"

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

struct SliceLikeParam : dmlc::Parameter<SliceLikeParam> {
  Shape axes;

  DMLC_DECLARE_PARAMETER(SliceLikeParam) {
    DMLC_DECLARE_FIELD(axes).set_default({}).describe("The axes to cut. Default: all.");
  }
};
REQUANT_REGISTER_PARAMETER(SliceLikeParam);

struct CropParam : dmlc::Parameter<CropParam> {
  int num_args;
  Shape offset;
  Shape h_w;
  bool center_crop;

  DMLC_DECLARE_PARAMETER(CropParam) {
    DMLC_DECLARE_FIELD(num_args).set_range(1, 2).describe("With 2, the second gives the size.");
    DMLC_DECLARE_FIELD(offset).set_default({0, 0}).describe("The first row and column.");
    DMLC_DECLARE_FIELD(h_w).set_default({0, 0}).describe("The result's height and width.");
    DMLC_DECLARE_FIELD(center_crop).set_default(false).describe("Takes the middle instead.");
  }
};
REQUANT_REGISTER_PARAMETER(CropParam);

/// The elements that a slice takes.
struct Selection {
  explicit Selection(const Shape& data)
      : shape(data), first(Shape::Filled(data.rank(), 0)), step(Shape::Filled(data.rank(), 1)) {}

  /// Python's rules.
  void Cut(int axis, std::optional<int64_t> begin, std::optional<int64_t> end, int64_t by) {
    if (by == 0) Fail("a step is 0");
    const int64_t extent = shape[axis];
    if (HasOpen({extent, begin.value_or(0), end.value_or(0), by})) {
      constexpr int64_t kPastAnyExtent = int64_t{1} << 46;
      const bool takes_all =
          by == 1 && begin.value_or(0) == 0 && end.value_or(INT64_MAX) >= kPastAnyExtent;
      if (!takes_all) shape[axis] = kUnknownExtent;
      return;
    }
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

  /// Takes `count` elements from `begin` on, which must all be there.
  void Keep(int axis, int64_t begin, int64_t count) {
    if (IsOpen(shape[axis]) || IsOpen(count)) {
      shape[axis] = count;
      return;
    }
    if (begin < 0 || count < 0 || begin + count > shape[axis]) {
      Fail("axis {} has extent {}, and so lacks {} elements from index {} on", axis, shape[axis],
           count, begin);
    }
    Cut(axis, begin, begin + count, 1);
  }

  View Of(const Operands& in) const {
    const Shape strides = in.strides();
    View view;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      view.Axis().Loop(shape[axis], step[axis] * strides[axis]);
      view.offset += first[axis] * strides[axis];
    }
    return view;
  }

  Shape shape;
  Shape first;
  Shape step;
};

View Slice(const Node& node, const Operands& in) {
  const auto& param = node.param<SliceParam>();
  if (param.end.size() != param.begin.size() || param.step.size() > param.begin.size()) {
    Fail("begin, end and step differ in length");
  }
  Selection selection(in.symbolic(0));
  for (size_t axis = 0; axis < param.begin.size(); ++axis) {
    selection.Cut(ResolveAxis(static_cast<int64_t>(axis), in.symbolic(0)), param.begin[axis],
                  param.end[axis], axis < param.step.size() ? param.step[axis].value_or(1) : 1);
  }
  return selection.Of(in);
}

View SliceAxis(const Node& node, const Operands& in) {
  const auto& param = node.param<SliceAxisParam>();
  Selection selection(in.symbolic(0));
  selection.Cut(ResolveAxis(param.axis, in.symbolic(0)), param.begin, param.end, 1);
  return selection.Of(in);
}

View DynamicSlice(const Node& /*node*/, const Operands& in) {
  const Shape& data = in.symbolic(0);
  // Whatever the lists hold, the rank stays.
  const auto has_open_length = [&](int list) { return HasOpen(in.symbolic(list)); };
  if (has_open_length(1) || has_open_length(2) || has_open_length(3) || has_open_length(4) ||
      HasOpen(in.list(3))) {
    return Selection(Shape::Filled(data.rank(), kUnknownExtent)).Of(in);
  }
  const Shape begin = in.list(1);
  const Shape end = in.list(2);
  Shape axes = ResolveAxes(in.list(3), data);
  Shape step = in.list(4);
  if (axes.rank() == 0) axes = ResolveAxes(AxesOf(begin), data);
  if (step.rank() == 0) step = Shape::Filled(begin.rank(), 1);
  if (end.rank() != begin.rank() || axes.rank() != begin.rank() || step.rank() != begin.rank()) {
    Fail("begin, end, axes and step differ in length");
  }
  Selection selection(data);
  for (int i = 0; i < begin.rank(); ++i) {
    const auto axis = static_cast<int>(axes[i]);
    // Unlike Python's, a backward slice from before the start takes the first element.
    const bool is_open = IsOpen(begin[i]) || IsOpen(data[axis]);
    selection.Cut(axis, is_open ? begin[i] : std::max(begin[i], -data[axis]), end[i], step[i]);
  }
  return selection.Of(in);
}

View SliceLike(const Node& node, const Operands& in) {
  const Shape& data = in.symbolic(0);
  const Shape& axes = node.param<SliceLikeParam>().axes;
  if (axes.rank() == 0 && data.rank() != in.symbolic(1).rank()) {
    Fail("data {} and shape_like {} differ in rank, so axes must be given", data, in.symbolic(1));
  }
  Selection selection(data);
  for (const int64_t axis : ResolveAxes(axes.rank() > 0 ? axes : AxesOf(data), data)) {
    selection.Keep(static_cast<int>(axis), 0, in.symbolic(1)[ResolveAxis(axis, in.symbolic(1))]);
  }
  return selection.Of(in);
}

View Crop(const Node& node, const Operands& in) {
  const auto& param = node.param<CropParam>();
  const Shape& data = in.symbolic(0);
  const Shape like = param.num_args == 2 ? in.symbolic(1) : Spliced(param.h_w, 0, 0, {1, 1});
  if (data.rank() != 4 || like.rank() != 4 || param.offset.rank() != 2) {
    Fail("its inputs must have 4 axes, and offset and h_w two values each");
  }
  Selection selection(data);
  for (const int axis : {2, 3}) {
    selection.Keep(axis, param.center_crop ? (data[axis] - like[axis]) / 2 : param.offset[axis - 2],
                   like[axis]);
  }
  return selection.Of(in);
}

}  // namespace

REQUANT_REGISTER_OP(slice)
    .describe("Slices as Python does.")
    .alias({"crop", "_npi_slice", "_npx_slice"})
    .params<SliceParam>()
    .family(CopiesView(Slice));

REQUANT_REGISTER_OP(slice_axis)
    .describe("Slices one axis.")
    .params<SliceAxisParam>()
    .family(CopiesView(SliceAxis));

REQUANT_REGISTER_OP(slice_like)
    .describe("Keeps the start of each axis, as long as the second input's.")
    .alias({"_npx_slice_like"})
    .inputs({"data", "shape_like"})
    .params<SliceLikeParam>()
    .family(CopiesView(SliceLike))
    .set_attr<FInputUse>(OnInput(1, InputUse::kShape))
    .family(AlsoMovesCodes);

REQUANT_REGISTER_OP(Crop)
    .describe("Cuts a rectangle out of pictures.")
    .params<CropParam>()
    .inputs(
        {"data", "crop_like"},
        [](const Node& node) {
          return node.param<CropParam>().num_args == 2 ? Names{"data", "crop_like"} : Names{"data"};
        })
    .family(CopiesView(Crop))
    .set_attr<FInputUse>([](const Node& node, int input) {
      return input == 1 && node.param<CropParam>().num_args == 2 ? InputUse::kShape
                                                                 : InputUse::kValues;
    })
    .family(AlsoMovesCodes);

REQUANT_REGISTER_OP(_requant_dynamic_slice)
    .describe("slice, with tensors for its lists. Empty axes are the first, and empty steps 1.")
    .inputs({"data", "begin", "end", "axes", "step"})
    .family(CopiesView(DynamicSlice))
    .family(AlsoMovesCodes);

REQUANT_REGISTER_OP(_requant_quantized_slice).family(MovesCodesLike("slice"));
REQUANT_REGISTER_OP(_requant_quantized_slice_axis).family(MovesCodesLike("slice_axis"));

}  // namespace requant
