// Diagonals and triangles of matrices.

#include <cstring>

#include "operator/tensor/moves.h"

namespace requant {
namespace {

struct DiagonalParam : dmlc::Parameter<DiagonalParam> {
  int k;

  DMLC_DECLARE_PARAMETER(DiagonalParam) {
    DMLC_DECLARE_FIELD(k).set_default(0).describe("How far the diagonal lies above the main one.");
    DMLC_DECLARE_ALIAS(k, offset);
  }
};
REQUANT_REGISTER_PARAMETER(DiagonalParam);

struct MatrixAxesParam : dmlc::Parameter<MatrixAxesParam> {
  int axis1;
  int axis2;

  DMLC_DECLARE_PARAMETER(MatrixAxesParam) {
    DMLC_DECLARE_FIELD(axis1).set_default(0).describe("The axis of the rows.");
    DMLC_DECLARE_FIELD(axis2).set_default(1).describe("The axis of the columns.");
  }
};
REQUANT_REGISTER_PARAMETER(MatrixAxesParam);

View Diagonal(const Node& node, const Operands& in) {
  const auto& param = node.param<MatrixAxesParam>();
  const Shape& data = in.symbolic(0);
  const Shape axes = ResolveAxes({param.axis1, param.axis2}, data);
  const auto rows = static_cast<int>(axes[0]);
  const auto columns = static_cast<int>(axes[1]);
  const int64_t k = node.param<DiagonalParam>().k;
  const int64_t row = std::max<int64_t>(-k, 0);
  const int64_t column = std::max<int64_t>(k, 0);
  const Shape strides = in.strides();
  View view;
  for (int axis = 0; axis < data.rank(); ++axis) {
    if (axis != rows && axis != columns) view.Axis().Loop(data[axis], strides[axis]);
  }
  if (IsOpen(data[rows]) || IsOpen(data[columns])) return view.Axis().Loop(kUnknownExtent, 0);
  const int64_t length = std::min(data[rows] - row, data[columns] - column);
  if (length > 0) view.offset = row * strides[rows] + column * strides[columns];
  return view.Axis().Loop(std::max<int64_t>(length, 0), strides[rows] + strides[columns]);
}

Shapes DiagShape(const Node& node, InputShapes& in) {
  if (in.symbolic(0).rank() != 1) return {Diagonal(node, Operands(in)).shape()};
  return {Shape::Filled(
      2, AddExtents(in.symbolic(0)[0], std::abs(int64_t{node.param<DiagonalParam>().k})))};
}

void Diag(const OpCall& call) {
  const Tensor& in = call.in[0];
  const Tensor& out = call.out[0];
  if (in.shape().rank() != 1) return Diagonal(call.node, Operands(call)).Copy(in, out);
  const int64_t k = call.node.param<DiagonalParam>().k;
  const int64_t side = out.shape()[0];
  Fill(out, 0);
  CopyStrided(in.shape(), SizeOf(in.dtype()), {in.raw(), {1}},
              {ElementAt(out, k < 0 ? -k * side : k), {side + 1}});
}

/// As in NumPy, a vector stands for a square with it in each row.
Shapes TriangleShape(const Node& /*node*/, InputShapes& in) {
  return {in.symbolic(0).rank() > 1
              ? in.symbolic(0)
              : Shape::Filled(2, in.symbolic(0)[ResolveAxis(0, in.symbolic(0))])};
}

template <bool kUpper>
void Triangle(const OpCall& call) {
  const Tensor& out = call.out[0];
  if (out.size() == 0) return;
  const int64_t rows = out.shape()[out.shape().rank() - 2];
  const int64_t columns = out.shape().back();
  const auto* param = call.node.find_param<DiagonalParam>();
  const auto k = static_cast<int64_t>(
      std::clamp(param != nullptr ? param->k : OnlyElement(call.in[1]), -1e15, 1e15));
  Copy(call.in[0], out);
  for (int64_t row = 0, count = out.size() / columns; row < count; ++row) {
    const int64_t border = std::clamp<int64_t>(row % rows + k + (kUpper ? 0 : 1), 0, columns);
    std::memset(ElementAt(out, row * columns + (kUpper ? 0 : border)), 0,
                (kUpper ? border : columns - border) * SizeOf(out.dtype()));
  }
}

template <bool kUpper>
void KeepsTriangle(Op& op) {
  op.describe(
        Format("Zeroes what lies {} a diagonal of the last two axes.", kUpper ? "below" : "above"))
      .set_attr<FInferShape>(TriangleShape)
      .set_attr<FInferType>(FirstType)
      .set_attr<FCompute>(Triangle<kUpper>);
}

}  // namespace

REQUANT_REGISTER_OP(diag)
    .describe("A diagonal, on a new last axis; or for a vector, the matrix with that diagonal.")
    .alias({"_np_diag", "_npi_diag", "_np_diagonal", "_npi_diagonal"})
    .params<DiagonalParam, MatrixAxesParam>()
    .set_attr<FInferShape>(DiagShape)
    .set_attr<FInferType>(SameTypes)
    .set_attr<FCompute>(Diag);

REQUANT_REGISTER_OP(_npi_tril).params<DiagonalParam>().family(KeepsTriangle<false>);
REQUANT_REGISTER_OP(_npi_triu).params<DiagonalParam>().family(KeepsTriangle<true>);
REQUANT_REGISTER_OP(_requant_dynamic_tril).inputs({"data", "k"}).family(KeepsTriangle<false>);
REQUANT_REGISTER_OP(_requant_dynamic_triu).inputs({"data", "k"}).family(KeepsTriangle<true>);

}  // namespace requant
