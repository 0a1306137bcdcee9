// Operators that give a tensor's extents, size or indices, and read none of its elements.

#include "operator/tensor/moves.h"

namespace requant {
namespace {

struct IndexArrayParam : dmlc::Parameter<IndexArrayParam> {
  std::optional<Shape> axes;

  DMLC_DECLARE_PARAMETER(IndexArrayParam) {
    DMLC_DECLARE_FIELD(axes).set_default({}).describe("The axes to list. Default: all.");
  }
};
REQUANT_REGISTER_PARAMETER(IndexArrayParam);

void DescribesInput(Op& op) {
  op.set_attr<FInputUse>(OnEveryInput(InputUse::kShape))
      .set_attr<FInferType>([](const Node&, const DTypes&) { return DTypes{DType::kInt64}; });
}

Shape ListedAxes(const Node& node, const Shape& data) {
  Shape axes = node.param<IndexArrayParam>().axes.value_or(AxesOf(data));
  for (int64_t& axis : axes) axis = ResolveAxis(axis, data);
  return axes;
}

void IndexArray(const OpCall& call) {
  const Shape& data = call.in[0].shape();
  const Shape strides = Strides(data, Layout::kRowMajor);
  const Shape axes = ListedAxes(call.node, data);
  auto* out = call.out[0].data<int64_t>();
  for (int64_t i = 0, count = data.size(); i < count; ++i) {
    for (const int64_t axis : axes) {
      *out++ = i / strides[static_cast<int>(axis)] % data[static_cast<int>(axis)];
    }
  }
}

}  // namespace

REQUANT_REGISTER_OP(shape_array)
    .describe("The input's extents.")
    .alias({"_npx_shape_array"})
    .family(DescribesInput)
    .set_attr<FInferShape>([](const Node&, InputShapes& in) {
      return Shapes{Shape{in.known(0) ? in.symbolic(0).rank() : kUnknownExtent}};
    })
    .family(OfKind(OpKind::kShape))
    .set_attr<FCompute>([](const OpCall& call) {
      std::copy(call.in[0].shape().begin(), call.in[0].shape().end(), call.out[0].data<int64_t>());
    });

REQUANT_REGISTER_OP(size_array)
    .describe("The number of the input's elements.")
    .family(DescribesInput)
    .set_attr<FInferShape>([](const Node&, InputShapes&) { return Shapes{Shape{1}}; })
    .set_attr<FCompute>([](const OpCall& call) {
      *call.out[0].data<int64_t>() = call.in[0].size();
    });

REQUANT_REGISTER_OP(_contrib_index_array)
    .describe("The indices of each of the input's elements, on a new last axis.")
    .params<IndexArrayParam>()
    .family(DescribesInput)
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      Shape shape = in.symbolic(0);
      shape.push_back(ListedAxes(node, shape).rank());
      return Shapes{shape};
    })
    .set_attr<FCompute>(IndexArray);

}  // namespace requant
