// An Einsum that is a matrix product becomes one, which can be quantized.

#include <algorithm>

#include "interop/onnx/import/node_import.h"
#include "operator/matrix/contraction.h"

namespace requant::onnx {
namespace {

/// Gives `edge` the axes of `order`, with an extent of 1 for the letters that it lacks.
Edge Arrange(NodeImport& node, Edge edge, const std::string& letters, const std::string& order) {
  Ints axes;
  for (const char letter : order) {
    if (HasLetter(letters, letter)) axes.push_back(static_cast<int64_t>(letters.find(letter)));
  }
  if (!std::is_sorted(axes.begin(), axes.end())) {
    edge = node.Emit("transpose", {edge}, {{"axes", axes}});
  }
  // Those in front come by broadcasting.
  const size_t first = order.find_first_of(letters);
  for (size_t axis = first; axis < order.size(); ++axis) {
    if (HasLetter(letters, order[axis])) continue;
    edge = node.Emit("expand_dims", {edge}, {{"axis", axis - first}});
  }
  return edge;
}

/// Nothing unless one letter is summed, and each side has a letter of its own.
std::optional<Edge> AsMatrixProduct(NodeImport& node, const std::string& equation) {
  if (node.num_inputs() != 2 || node.dtype(node.input(0)) != DType::kFloat32) return std::nullopt;
  const std::optional<int> left_rank = node.rank(node.input(0));
  const std::optional<int> right_rank = node.rank(node.input(1));
  if (!left_rank || !right_rank) return std::nullopt;
  const Contraction parsed = Contraction::Parse(equation, {*left_rank, *right_rank});
  const std::string& a = parsed.operands[0];
  const std::string& b = parsed.operands[1];
  std::string summed;
  for (const std::string& side : parsed.operands) {
    for (const char letter : side) {
      if (side.find(letter) != side.rfind(letter)) return std::nullopt;
      if (!HasLetter(parsed.result, letter)) summed += letter;
    }
  }
  std::string batch = parsed.result;
  const size_t row = batch.find_last_not_of(b);
  const size_t column = batch.find_last_not_of(a);
  if (summed.size() != 2 || summed[0] != summed[1] || std::max(row, column) == std::string::npos) {
    return std::nullopt;
  }
  const char m = batch[row];
  const char n = batch[column];
  const char k = summed[0];
  batch.erase(std::max(row, column), 1).erase(std::min(row, column), 1);
  const Edge left = Arrange(node, node.input(0), a, batch + m + k);
  const Edge right = Arrange(node, node.input(1), b, batch + k + n);
  return Arrange(node, node.EmitOnnx("MatMul", {left, right}), batch + m + n, parsed.result);
}

void Einsum(NodeImport& node) {
  const auto equation = node.RequireAttr<std::string>("equation");
  if (const std::optional<Edge> product = AsMatrixProduct(node, equation)) {
    return node.SetOutput(0, *product);
  }
  node.Return("_npi_einsum", node.inputs(),
              {{"subscripts", equation}, {"num_args", node.num_inputs()}});
}

const ImportTable kEinsumImports{{"Einsum", Einsum}};

}  // namespace
}  // namespace requant::onnx
