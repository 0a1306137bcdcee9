#include "operator/matrix/products.h"

#include "kernel/onednn/float_conv.h"

namespace requant {
namespace {

struct DotParam : dmlc::Parameter<DotParam> {
  bool transpose_a;
  bool transpose_b;

  DMLC_DECLARE_PARAMETER(DotParam) {
    DMLC_DECLARE_FIELD(transpose_a)
        .set_default(false)
        .describe("Transposes each matrix of lhs first.");
    DMLC_DECLARE_FIELD(transpose_b).set_default(false).describe("Likewise for rhs.");
  }
};
REQUANT_REGISTER_PARAMETER(DotParam);

/// A vector counts as one row on the left and as one column on the right, as in NumPy.
Products Pair(const Shape& a, const Shape& b, bool transpose_a, bool transpose_b) {
  if (a.rank() == 0 || b.rank() == 0) Fail("lhs {} or rhs {} is a scalar", a, b);
  const Shape left = a.rank() == 1 ? Shape{1, a[0]} : a;
  const Shape right = b.rank() == 1 ? Shape{b[0], 1} : b;
  Products p;
  p.transpose_a = transpose_a;
  p.transpose_b = transpose_b;
  p.m = left[left.rank() - (transpose_a ? 1 : 2)];
  p.k = left[left.rank() - (transpose_a ? 2 : 1)];
  p.n = right[right.rank() - (transpose_b ? 2 : 1)];
  if (MustDiffer(p.k, right[right.rank() - (transpose_b ? 1 : 2)])) {
    Fail("the matrices of lhs {} and rhs {} cannot be multiplied", a, b);
  }
  p.batch_a = Shape(left.begin(), left.end() - 2);
  p.batch_b = Shape(right.begin(), right.end() - 2);
  p.result = p.batch = BroadcastShapes(p.batch_a, p.batch_b);
  if (a.rank() > 1) p.result.push_back(p.m);
  if (b.rank() > 1) p.result.push_back(p.n);
  return p;
}

Products PairOneByOne(const Node& node, const Shape& a, const Shape& b) {
  if (a.rank() < 3 || b.rank() != a.rank() ||
      MustDiffer(Shape(a.begin(), a.end() - 2), Shape(b.begin(), b.end() - 2))) {
    Fail("lhs {} and rhs {} are not equally many matrices that can be multiplied", a, b);
  }
  const auto& param = node.param<DotParam>();
  return Pair(a, b, param.transpose_a, param.transpose_b);
}

Products PairByBroadcasting(const Node& /*node*/, const Shape& a, const Shape& b) {
  return Pair(a, b, false, false);
}

void Multiply(const OpCall& call) {
  const Products p = Products::Of(call);
  // Within a parallel loop a product keeps to one thread. A single one has them all.
  ParallelFor(p.count(), GrainFor(p.m * p.n), [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) {
      kernel::MultiplyFloats(p.m, p.n, p.k,
                             {call.in[0].data<float>() + p.OffsetOfA(i), p.transpose_a},
                             {call.in[1].data<float>() + p.OffsetOfB(i), p.transpose_b},
                             call.out[0].data<float>() + i * p.m * p.n);
    }
  });
}

void TakesFloats(Op& op) {
  op.inputs({"lhs", "rhs"})
      .family(OfKind(OpKind::kMatrixProduct))
      .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
        return Shapes{Products::Of(node, in.symbolic(0), in.symbolic(1)).result};
      })
      .set_attr<FInferType>(FloatTypes);
}

void FloatProduct(Op& op) {
  op.family(TakesFloats).set_attr<FCompute>(Multiply).set_attr<FDependsOnCpu>(Always);
}

}  // namespace

Products Products::Of(const Node& node, const Shape& a, const Shape& b) {
  return (*FamilyOf<ProductRule>(node))(node, a, b);
}

int64_t Products::MatrixOf(int64_t index, const Shape& side) const {
  int64_t matrix = 0;
  int64_t stride = 1;
  for (int axis = side.rank() - 1, own = batch.rank() - 1; axis >= 0; --axis, --own) {
    matrix += index % batch[own] % side[axis] * stride;
    index /= batch[own];
    stride *= side[axis];
  }
  return matrix;
}

std::function<void(Op&)> MultipliesLike(const Op& float_op) {
  return [&float_op](Op& op) {
    op.params_of(float_op).family(TakesFloats).set_attr<FFamily>(*float_op.attr<FFamily>());
  };
}

REQUANT_REGISTER_OP(batch_dot)
    .describe("Multiplies the matrices in the last two axes of lhs and rhs, one by one.")
    .params<DotParam>()
    .ignore_attrs({"forward_stype"})
    .set_attr<FFamily>(ProductRule{PairOneByOne})
    .family(FloatProduct)
    .family(WithQuantizedProducts("batch_dot"));

REQUANT_REGISTER_OP(_requant_matmul)
    .describe("NumPy's matmul: the axes ahead of the matrices broadcast.")
    .alias({"_npi_matmul"})
    .set_attr<FFamily>(ProductRule{PairByBroadcasting})
    .family(FloatProduct)
    .family(WithQuantizedProducts("matmul"));

}  // namespace requant
