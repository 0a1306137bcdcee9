// Operators that reorder axes.

#include "operator/tensor/moves.h"

namespace requant {
namespace {

struct TransposeParam : dmlc::Parameter<TransposeParam> {
  Shape axes;

  DMLC_DECLARE_PARAMETER(TransposeParam) {
    DMLC_DECLARE_FIELD(axes).set_default({}).describe(
        "The input's axes in their new order. Default: reversed.");
  }
};
REQUANT_REGISTER_PARAMETER(TransposeParam);

struct SwapAxisParam : dmlc::Parameter<SwapAxisParam> {
  int dim1;
  int dim2;

  DMLC_DECLARE_PARAMETER(SwapAxisParam) {
    DMLC_DECLARE_FIELD(dim1).set_default(0).describe("One axis.");
    DMLC_DECLARE_FIELD(dim2).set_default(0).describe("The other.");
  }
};
REQUANT_REGISTER_PARAMETER(SwapAxisParam);

struct MoveAxisParam : dmlc::Parameter<MoveAxisParam> {
  Shape source;
  Shape destination;

  DMLC_DECLARE_PARAMETER(MoveAxisParam) {
    DMLC_DECLARE_FIELD(source).describe("The axes to move.");
    DMLC_DECLARE_FIELD(destination).describe("Their places in the result.");
  }
};
REQUANT_REGISTER_PARAMETER(MoveAxisParam);

struct RollAxisParam : dmlc::Parameter<RollAxisParam> {
  int axis;
  int start;

  DMLC_DECLARE_PARAMETER(RollAxisParam) {
    DMLC_DECLARE_FIELD(axis).describe("The axis to move.");
    DMLC_DECLARE_FIELD(start).set_default(0).describe("It goes in front of this one.");
  }
};
REQUANT_REGISTER_PARAMETER(RollAxisParam);

/// The input's axes in their new order.
using OrderRule = Shape (*)(const Node&, const Operands&);

Shape Transposed(const Node& node, const Operands& in) {
  const Shape& given = node.param<TransposeParam>().axes;
  if (given.rank() > 0) return given;
  Shape reversed = AxesOf(in.symbolic(0));
  std::reverse(reversed.begin(), reversed.end());
  return reversed;
}

Shape Swapped(const Node& node, const Operands& in) {
  const auto& param = node.param<SwapAxisParam>();
  const Shape& data = in.symbolic(0);
  Shape order = AxesOf(data);
  std::swap(order[ResolveAxis(param.dim1, data)], order[ResolveAxis(param.dim2, data)]);
  return order;
}

Shape Moved(const Node& node, const Operands& in) {
  const auto& param = node.param<MoveAxisParam>();
  return OrderAfterMoving(in.symbolic(0), param.source, param.destination);
}

Shape Rolled(const Node& node, const Operands& in) {
  const auto& param = node.param<RollAxisParam>();
  return OrderAfterRolling(in.symbolic(0), param.axis, param.start);
}

template <OrderRule kRule>
View Reordered(const Node& node, const Operands& in) {
  const Shape order = kRule(node, in);
  const Shape data = in.symbolic(0, order.rank());
  if (order.rank() != data.rank()) {
    Fail("axes is {}, but must name each axis of data {} once", order, data);
  }
  const Shape strides = in.strides();
  View view;
  for (const int64_t axis : ResolveAxes(order, data)) {
    view.Axis().Loop(data[static_cast<int>(axis)], strides[static_cast<int>(axis)]);
  }
  return view;
}

/// Channels-last data whose channels go to the end is row-major as it lies. The reverse is not
/// taken: calibration counts a channels-last tensor as an image, which this may not be.
template <OrderRule kRule>
Layout LayoutAfter(const Node& node, const Tensor& data) {
  const Shape& shape = data.shape();
  if (shape.rank() <= 2 || data.layout() == Layout::kRowMajor) return data.layout();
  const std::vector<Tensor> inputs{data};
  const Shape order = ResolveAxes(kRule(node, Operands({node, inputs, {}})), shape);
  return order == OrderAfterMoving(shape, {1}, {-1}) ? Layout::kRowMajor : Layout::kChannelsLast;
}

template <OrderRule kRule>
void Reorders(Op& op) {
  op.family(CopiesView(Reordered<kRule>));
  op.set_attr<FOutputLayout>(LayoutAfter<kRule>);
}

}  // namespace

REQUANT_REGISTER_OP(transpose)
    .describe("Reorders the axes.")
    .alias({"_np_transpose", "_npi_transpose"})
    .params<TransposeParam>()
    .family(Reorders<Transposed>);

REQUANT_REGISTER_OP(SwapAxis)
    .describe("Exchanges two axes.")
    .alias({"swapaxes", "_npi_swapaxes"})
    .params<SwapAxisParam>()
    .family(Reorders<Swapped>);

REQUANT_REGISTER_OP(_np_moveaxis)
    .describe("Moves some axes. The others keep their order.")
    .alias({"_npi_moveaxis"})
    .params<MoveAxisParam>()
    .family(Reorders<Moved>)
    .family(AlsoMovesCodes);

REQUANT_REGISTER_OP(_npi_rollaxis)
    .describe("Moves one axis. The others keep their order.")
    .params<RollAxisParam>()
    .family(Reorders<Rolled>);

REQUANT_REGISTER_OP(_contrib_quantized_transpose).family(MovesCodesLike("transpose"));
REQUANT_REGISTER_OP(_requant_quantized_swapaxes).family(MovesCodesLike("SwapAxis"));

}  // namespace requant
