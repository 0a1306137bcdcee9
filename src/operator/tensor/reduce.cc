// Reductions over any set of axes.

#include <bitset>

#include "kernel/lines.h"
#include "operator/common.h"

namespace requant {
namespace {

using kernel::Reduction;

struct ReduceParam : dmlc::Parameter<ReduceParam> {
  Shape axis;
  bool keepdims;
  bool exclude;

  DMLC_DECLARE_PARAMETER(ReduceParam) {
    DMLC_DECLARE_FIELD(axis).set_default({}).describe("The axes to reduce. Default: all.");
    DMLC_DECLARE_FIELD(keepdims).set_default(false).describe("Keeps them, with extent 1.");
    DMLC_DECLARE_FIELD(exclude).set_default(false).describe("Reduces the other axes.");
  }
};
REQUANT_REGISTER_PARAMETER(ReduceParam);

std::bitset<Shape::kMaxRank> ReducedAxes(const Node& node, const Shape& data) {
  const auto& param = node.param<ReduceParam>();
  std::bitset<Shape::kMaxRank> named;
  for (const int64_t axis : param.axis) named.set(ResolveAxis(axis, data));
  return named.none() || param.exclude ? ~named : named;
}

Shapes ReducedShape(const Node& node, InputShapes& in) {
  const auto reduced = ReducedAxes(node, in[0]);
  Shape shape;
  for (int axis = 0; axis < in[0].rank(); ++axis) {
    if (!reduced[axis] || node.param<ReduceParam>().keepdims) {
      shape.push_back(reduced[axis] ? 1 : in[0][axis]);
    }
  }
  return {shape.rank() == 0 ? Shape{1} : shape};
}

/// Copies the data so that what is reduced together forms a row, and reduces the rows.
void Reduce(const OpCall& call, Reduction reduction) {
  const Tensor& in = call.in[0];
  const auto reduced = ReducedAxes(call.node, in.shape());
  Shape shape;
  Shape strides;
  kernel::Lines rows;
  for (const bool in_row : {false, true}) {
    for (int axis = 0; axis < in.shape().rank(); ++axis) {
      if (reduced[axis] != in_row) continue;
      shape.push_back(in.shape()[axis]);
      strides.push_back(in.strides()[axis]);
      (in_row ? rows.length : rows.outer) *= in.shape()[axis];
    }
  }
  const Tensor gathered = ScratchPieces(call.scratch).TakeTensor<float>(shape);
  CopyStrided(shape, sizeof(float), {in.raw(), strides}, {gathered.raw(), gathered.strides()});
  kernel::Reduce(rows, reduction, gathered.data<float>(), call.out[0].data<float>());
}

std::function<void(Op&)> Reduces(Reduction reduction) {
  return [=](Op& op) {
    op.params<ReduceParam>()
        .set_attr<FInferShape>(ReducedShape)
        .set_attr<FInferType>(FloatTypes)
        .set_attr<FResourceRequest>([](const OpCall& call) { return call.in[0].bytes(); })
        .set_attr<FCompute>([=](const OpCall& call) { Reduce(call, reduction); });
  };
}

}  // namespace

REQUANT_REGISTER_OP(sum)
    .describe("The sum over axes.")
    .alias({"sum_axis"})
    .family(Reduces(Reduction::kSum));
REQUANT_REGISTER_OP(mean).describe("The mean over axes.").family(Reduces(Reduction::kMean));
REQUANT_REGISTER_OP(max)
    .describe("The maximum over axes.")
    .alias({"max_axis"})
    .family(Reduces(Reduction::kMax));
REQUANT_REGISTER_OP(min)
    .describe("The minimum over axes.")
    .alias({"min_axis"})
    .family(Reduces(Reduction::kMin));

}  // namespace requant
