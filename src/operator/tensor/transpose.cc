// Operators that reorder axes.

#include <numeric>

#include "operator/quantization/ranges.h"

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

Shape NewOrder(const Node& node, const Shape& data) {
  Shape natural = data;
  std::iota(natural.begin(), natural.end(), 0);
  if (const auto* swap = node.find_param<SwapAxisParam>()) {
    std::swap(natural[ResolveAxis(swap->dim1, data)], natural[ResolveAxis(swap->dim2, data)]);
    return natural;
  }
  Shape order = node.param<TransposeParam>().axes;
  if (order.rank() == 0) {
    std::reverse(natural.begin(), natural.end());
    return natural;
  }
  for (int64_t& axis : order) axis = ResolveAxis(axis, data);
  if (!std::is_permutation(order.begin(), order.end(), natural.begin(), natural.end())) {
    Fail("axes is {}, but must name each axis of data {} once", order, data);
  }
  return order;
}

Shape Reordered(const Shape& values, Shape order) {
  for (int64_t& axis : order) axis = values[static_cast<int>(axis)];
  return order;
}

void Transpose(const OpCall& call) {
  const Tensor& in = call.in[0];
  const Tensor& out = call.out[0];
  CopyStrided(out.shape(), SizeOf(in.dtype()),
              {in.raw(), Reordered(in.strides(), NewOrder(call.node, in.shape()))},
              {out.raw(), out.strides()});
}

void ReordersAxes(Op& op) {
  op.set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      return Shapes{Reordered(in[0], NewOrder(node, in[0]))};
    })
      .set_attr<FInferType>(SameTypes)
      .set_attr<FCompute>(Transpose)
      .set_attr<FFollowsLayout>(true);
}

}  // namespace

REQUANT_REGISTER_OP(transpose)
    .describe("Reorders the axes.")
    .params<TransposeParam>()
    .family(ReordersAxes);

REQUANT_REGISTER_OP(SwapAxis)
    .describe("Exchanges two axes.")
    .alias({"swapaxes"})
    .params<SwapAxisParam>()
    .family(ReordersAxes);

REQUANT_REGISTER_OP(_contrib_quantized_transpose).family(MovesCodesLike("transpose"));
REQUANT_REGISTER_OP(_requant_quantized_swapaxes).family(MovesCodesLike("SwapAxis"));

}  // namespace requant
