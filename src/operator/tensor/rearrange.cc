// Operators that reorder elements within or between axes: flips, rolls and blocks of pixels.

#include "operator/tensor/moves.h"

namespace requant {
namespace {

struct ReverseParam : dmlc::Parameter<ReverseParam> {
  std::optional<Shape> axis;

  DMLC_DECLARE_PARAMETER(ReverseParam) {
    DMLC_DECLARE_FIELD(axis).describe("The axes to reverse. None means all.");
  }
};
REQUANT_REGISTER_PARAMETER(ReverseParam);

struct RollParam : dmlc::Parameter<RollParam> {
  Shape shift;
  std::optional<Shape> axis;

  DMLC_DECLARE_PARAMETER(RollParam) {
    DMLC_DECLARE_FIELD(shift).describe("How far elements move: one number, or one for each axis.");
    DMLC_DECLARE_FIELD(axis).set_default({}).describe("Default: that of the flattened data.");
  }
};
REQUANT_REGISTER_PARAMETER(RollParam);

struct BlockParam : dmlc::Parameter<BlockParam> {
  int block_size;

  DMLC_DECLARE_PARAMETER(BlockParam) {
    DMLC_DECLARE_FIELD(block_size).set_lower_bound(1).describe("The side of a block of pixels.");
  }
};
REQUANT_REGISTER_PARAMETER(BlockParam);

View ReversedView(const Node& node, const Operands& in) {
  const Shape& data = in.symbolic(0);
  const Shape axes = ResolveAxes(node.param<ReverseParam>().axis.value_or(AxesOf(data)), data);
  const Shape strides = in.strides();
  View view;
  for (int axis = 0; axis < data.rank(); ++axis) {
    const bool reversed = std::count(axes.begin(), axes.end(), axis) > 0;
    view.Axis().Loop(data[axis], reversed ? -strides[axis] : strides[axis]);
    if (reversed) view.offset += (data[axis] - 1) * strides[axis];
  }
  return view;
}

/// For each axis of `data`, a shift from 0 to below its extent.
Shape Shifts(const RollParam& param, const Shape& data) {
  const Shape axes = param.axis.value_or(Shape{0});
  if (param.shift.rank() != 1 && param.shift.rank() != axes.rank()) {
    Fail("shift has {} values for {} axes", param.shift.rank(), axes.rank());
  }
  Shape shifts = Shape::Filled(data.rank(), 0);
  for (int i = 0; i < axes.rank(); ++i) {
    const int axis = ResolveAxis(axes[i], data);
    const int64_t extent = std::max<int64_t>(data[axis], 1);
    shifts[axis] = (shifts[axis] + param.shift[i % param.shift.rank()] % extent + extent) % extent;
  }
  return shifts;
}

Shape RolledShape(const RollParam& param, const Shape& data) {
  return param.axis ? data : Shape{CountElements(data)};
}

/// Each axis has a head that moves on and a tail that wraps round. Copies every combination.
void Roll(const OpCall& call) {
  const auto& param = call.node.param<RollParam>();
  const Shape data = RolledShape(param, call.in[0].shape());
  const Shape shifts = Shifts(param, data);
  const Shape strides = Strides(data, Layout::kRowMajor);
  for (int tails = 0; tails < 1 << data.rank(); ++tails) {
    Shape piece = data;
    int64_t from = 0;
    int64_t to = 0;
    for (int axis = 0; axis < data.rank(); ++axis) {
      const int64_t head = data[axis] - shifts[axis];
      const bool is_tail = (tails >> axis & 1) != 0;
      piece[axis] = is_tail ? shifts[axis] : head;
      (is_tail ? from : to) += (is_tail ? head : shifts[axis]) * strides[axis];
    }
    CopyStrided(piece, SizeOf(call.in[0].dtype()), {ElementAt(call.in[0], from), strides},
                {ElementAt(call.out[0], to), strides});
  }
}

/// What varies fastest along the axis that holds both channels and places in a block.
enum class Fastest { kChannel, kPlace };

template <Fastest kFastest>
View DepthToSpace(const Node& node, const Operands& in) {
  const int64_t side = node.param<BlockParam>().block_size;
  const Shape data = in.symbolic(0, 4);
  if (data.rank() != 4 || LeavesRemainder(data[1], side * side)) {
    Fail("data is {}, but must have 4 axes and a multiple of {} channels", data, side * side);
  }
  const Shape strides = in.strides();
  const int64_t channels = DivideExtent(data[1], side * side);
  const int64_t place = strides[1] * (kFastest == Fastest::kPlace ? 1 : channels);
  View view;
  view.Axis().Loop(data[0], strides[0]);
  view.Axis().Loop(channels, strides[1] * (kFastest == Fastest::kPlace ? side * side : 1));
  view.Axis().Loop(data[2], strides[2]).Loop(side, side * place);
  return view.Axis().Loop(data[3], strides[3]).Loop(side, place);
}

template <Fastest kFastest>
View SpaceToDepth(const Node& node, const Operands& in) {
  const int64_t side = node.param<BlockParam>().block_size;
  const Shape data = in.symbolic(0, 4);
  if (data.rank() != 4 || LeavesRemainder(data[2], side) || LeavesRemainder(data[3], side)) {
    Fail("data is {}, but must have 4 axes, and the last two a multiple of {}", data, side);
  }
  const Shape strides = in.strides();
  View view;
  view.Axis().Loop(data[0], strides[0]).Axis();
  if (kFastest == Fastest::kPlace) view.Loop(data[1], strides[1]);
  view.Loop(side, strides[2]).Loop(side, strides[3]);
  if (kFastest == Fastest::kChannel) view.Loop(data[1], strides[1]);
  view.Axis().Loop(DivideExtent(data[2], side), side * strides[2]);
  return view.Axis().Loop(DivideExtent(data[3], side), side * strides[3]);
}

std::function<void(Op&)> MovesBlocks(View (*rule)(const Node&, const Operands&)) {
  return
      [rule](Op& op) { op.params<BlockParam>().family(CopiesView(rule)).family(AlsoMovesCodes); };
}

}  // namespace

REQUANT_REGISTER_OP(reverse)
    .describe("Reverses the order along some axes.")
    .alias({"flip", "_npi_flip"})
    .params<ReverseParam>()
    .family(CopiesView(ReversedView))
    .family(AlsoMovesCodes);

REQUANT_REGISTER_OP(_np_roll)
    .describe("Moves elements along axes. Those that leave at one end enter at the other.")
    .alias({"_npi_roll"})
    .params<RollParam>()
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      Shifts(node.param<RollParam>(), RolledShape(node.param<RollParam>(), in.symbolic(0)));
      return Shapes{in.symbolic(0)};
    })
    .set_attr<FInferType>(SameTypes)
    .set_attr<FCompute>(Roll)
    .family(AlsoMovesCodes);

REQUANT_REGISTER_OP(depth_to_space)
    .describe("Spreads channels over blocks of pixels. Far-apart channels become neighbours.")
    .family(MovesBlocks(DepthToSpace<Fastest::kChannel>));

REQUANT_REGISTER_OP(space_to_depth)
    .describe("Undoes depth_to_space.")
    .family(MovesBlocks(SpaceToDepth<Fastest::kChannel>));

REQUANT_REGISTER_OP(_requant_pixel_shuffle)
    .describe("Spreads runs of neighbouring channels over blocks of pixels.")
    .family(MovesBlocks(DepthToSpace<Fastest::kPlace>));

REQUANT_REGISTER_OP(_requant_pixel_unshuffle)
    .describe("Undoes _requant_pixel_shuffle.")
    .family(MovesBlocks(SpaceToDepth<Fastest::kPlace>));

}  // namespace requant
