// Operators that repeat elements: broadcasts, tile and repeat.

#include "operator/tensor/moves.h"

namespace requant {
namespace {

struct BroadcastToParam : dmlc::Parameter<BroadcastToParam> {
  Shape shape;

  DMLC_DECLARE_PARAMETER(BroadcastToParam) {
    DMLC_DECLARE_FIELD(shape).set_default({}).describe(
        "The result's. 0 keeps an extent; in NumPy's form, -2 does.");
  }
};
REQUANT_REGISTER_PARAMETER(BroadcastToParam);

struct BroadcastAxisParam : dmlc::Parameter<BroadcastAxisParam> {
  Shape axis;
  Shape size;

  DMLC_DECLARE_PARAMETER(BroadcastAxisParam) {
    DMLC_DECLARE_FIELD(axis).set_default({}).describe("Axes of extent 1.");
    DMLC_DECLARE_FIELD(size).set_default({}).describe("Their new extents.");
  }
};
REQUANT_REGISTER_PARAMETER(BroadcastAxisParam);

struct BroadcastLikeParam : dmlc::Parameter<BroadcastLikeParam> {
  std::optional<Shape> lhs_axes;
  std::optional<Shape> rhs_axes;

  DMLC_DECLARE_PARAMETER(BroadcastLikeParam) {
    DMLC_DECLARE_FIELD(lhs_axes).set_default({}).describe("The axes to stretch. Default: all.");
    DMLC_DECLARE_FIELD(rhs_axes).set_default({}).describe("Those whose extents they take.");
  }
};
REQUANT_REGISTER_PARAMETER(BroadcastLikeParam);

struct TileParam : dmlc::Parameter<TileParam> {
  Shape reps;

  DMLC_DECLARE_PARAMETER(TileParam) {
    DMLC_DECLARE_FIELD(reps).describe("The number of copies along each of the last axes.");
  }
};
REQUANT_REGISTER_PARAMETER(TileParam);

struct RepeatParam : dmlc::Parameter<RepeatParam> {
  int repeats;
  std::optional<int> axis;

  DMLC_DECLARE_PARAMETER(RepeatParam) {
    DMLC_DECLARE_FIELD(repeats).set_lower_bound(0).describe("How often each element stands.");
    DMLC_DECLARE_FIELD(axis).set_default({}).describe("Default: that of the flattened data.");
  }
};
REQUANT_REGISTER_PARAMETER(RepeatParam);

template <int64_t kKeep>
Shape GivenShape(const Node& node, const Operands& in) {
  const Shape& data = in.symbolic(0);
  Shape shape = node.param<BroadcastToParam>().shape;
  for (int back = 1; back <= std::min(shape.rank(), data.rank()); ++back) {
    int64_t& extent = shape[shape.rank() - back];
    if (extent == kKeep) extent = data[data.rank() - back];
  }
  return shape;
}

Shape WithExtents(Shape shape, const Shape& axes, const Shape& extents) {
  if (axes.rank() != extents.rank()) {
    Fail("it names {} axes, but {} extents for them", axes.rank(), extents.rank());
  }
  for (int i = 0; i < axes.rank(); ++i) shape[ResolveAxis(axes[i], shape)] = extents[i];
  return shape;
}

Shape AxisShape(const Node& node, const Operands& in) {
  const auto& param = node.param<BroadcastAxisParam>();
  return WithExtents(in.symbolic(0), param.axis, param.size);
}

Shape LikeShape(const Node& node, const Operands& in) {
  const auto& param = node.param<BroadcastLikeParam>();
  const Shape& like = in.symbolic(1);
  if (!param.lhs_axes && !param.rhs_axes) return like;
  Shape extents = param.rhs_axes.value_or(Shape{});
  for (int64_t& extent : extents) extent = like[ResolveAxis(extent, like)];
  return WithExtents(in.symbolic(0), param.lhs_axes.value_or(Shape{}), extents);
}

Shape ExpandedShape(const Node& /*node*/, const Operands& in) {
  return BroadcastShapes(in.symbolic(0), in.list(1));
}

std::function<void(Op&)> Broadcasts(Shape (*rule)(const Node&, const Operands&)) {
  return [rule](Op& op) {
    op.set_attr<FInferShape>([rule](const Node& node, InputShapes& in) {
        const Shape shape = rule(node, Operands(in));
        if (!BroadcastsTo(in.symbolic(0), shape)) {
          Fail("data {} does not broadcast to {}: only extents of 1 stretch", in.symbolic(0),
               shape);
        }
        return Shapes{shape};
      })
        .set_attr<FInferType>(FirstType)
        .family(OfKind(OpKind::kMove))
        .set_attr<FCompute>([](const OpCall& call) { Copy(call.in[0], call.out[0]); })
        .set_attr<FFollowsLayout>(true)
        .set_attr<FMixesLayouts>(true)
        .family(AlsoMovesCodes);
  };
}

View Tiled(const Node& node, const Operands& in) {
  const auto* param = node.find_param<TileParam>();
  const Shape copies = param != nullptr ? param->reps : in.list(1);
  const Shape& data = in.symbolic(0);
  const Shape strides = in.strides();
  View view;
  for (int back = std::max(data.rank(), copies.rank()); back > 0; --back) {
    view.Axis();
    if (back <= copies.rank()) view.Loop(copies[copies.rank() - back], 0);
    if (back <= data.rank()) view.Loop(data[data.rank() - back], strides[data.rank() - back]);
  }
  return view;
}

View Repeated(const Node& node, const Operands& in) {
  const auto& param = node.param<RepeatParam>();
  const Shape& data = in.symbolic(0);
  const Shape strides = in.strides();
  View view;
  if (!param.axis) view.Axis();
  for (int axis = 0; axis < data.rank(); ++axis) {
    if (param.axis) view.Axis();
    view.Loop(data[axis], strides[axis]);
    if (param.axis && axis == ResolveAxis(*param.axis, data)) view.Loop(param.repeats, 0);
  }
  return param.axis ? view : view.Loop(param.repeats, 0);
}

}  // namespace

REQUANT_REGISTER_OP(broadcast_to)
    .describe("Stretches axes of extent 1 to a shape.")
    .params<BroadcastToParam>()
    .family(Broadcasts(GivenShape<0>));

REQUANT_REGISTER_OP(_npi_broadcast_to)
    .describe("NumPy's broadcast_to.")
    .alias({"_np_broadcast_to"})
    .params<BroadcastToParam>()
    .family(Broadcasts(GivenShape<-2>));

REQUANT_REGISTER_OP(broadcast_axis)
    .describe("Stretches some axes of extent 1.")
    .alias({"broadcast_axes"})
    .params<BroadcastAxisParam>()
    .family(Broadcasts(AxisShape));

REQUANT_REGISTER_OP(broadcast_like)
    .describe("Stretches axes of extent 1 to the second input's extents.")
    .alias({"_npx_broadcast_like"})
    .inputs({"lhs", "rhs"})
    .params<BroadcastLikeParam>()
    .set_attr<FInputUse>(OnInput(1, InputUse::kShape))
    .family(Broadcasts(LikeShape));

REQUANT_REGISTER_OP(_requant_expand)
    .describe("Broadcasts the data against a shape that is a tensor.")
    .inputs({"data", "shape"})
    .family(Broadcasts(ExpandedShape));

REQUANT_REGISTER_OP(tile)
    .describe("Joins copies of the data.")
    .alias({"_npi_tile"})
    .params<TileParam>()
    .family(CopiesView(Tiled))
    .family(AlsoMovesCodes);

REQUANT_REGISTER_OP(_requant_dynamic_tile)
    .describe("tile, with the numbers of copies as a tensor.")
    .inputs({"data", "reps"})
    .family(CopiesView(Tiled))
    .family(AlsoMovesCodes);

REQUANT_REGISTER_OP(repeat)
    .describe("Repeats each element along an axis.")
    .alias({"_np_repeat"})
    .params<RepeatParam>()
    .family(CopiesView(Repeated))
    .family(AlsoMovesCodes);

}  // namespace requant
