// Matrix products. One with a constant matrix is a layer, which can be packed and quantized.

#include "interop/onnx/import/node_import.h"

namespace requant::onnx {
namespace {

bool IsWeight(const NodeImport& node, Edge matrix) {
  if (!node.is_constant(matrix) || node.dtype(matrix) != DType::kFloat32) return false;
  const std::optional<Shape> shape = node.usual_shape(matrix);
  return shape && shape->rank() == 2 && shape->size() > 0;
}

/// A weight that the file stores as codes stays so.
Edge TransposedWeight(NodeImport& node, Edge matrix) {
  const Node source = node.producer(matrix);
  const auto attr = [&](const char* name) {
    const auto found = source.attrs.find(name);
    return found != source.attrs.end() ? found->second : "";
  };
  if (source.Is("transpose") &&
      (attr("axes").empty() || attr("axes") == AttrText(Ints{1, 0}).text)) {
    return source.inputs[0];
  }
  if (!source.Is("_requant_dequantize_linear")) return node.TransposedConstant(matrix);
  AttrTexts attrs;
  if (!attr("axis").empty())
    attrs.emplace("axis", attr("axis") == "0" || attr("axis") == "-2" ? 1 : 0);
  Edges inputs = source.inputs;
  inputs[0] = node.TransposedConstant(inputs[0]);
  if (!attr("block_size").empty()) {
    attrs.emplace("block_size", attr("block_size"));
    for (const int grid : {1, 2}) {
      const bool is_matrix = node.usual_shape(inputs[grid]).value_or(Shape()).rank() == 2;
      if (is_matrix) inputs[grid] = node.TransposedConstant(inputs[grid]);
    }
  }
  return node.Emit("_requant_dequantize_linear", inputs, attrs);
}

/// `weight` is (outputs, inputs).
Edge Layer(NodeImport& node, Edge data, Edge weight, bool flatten, std::optional<Edge> bias = {}) {
  const AttrTexts attrs{{"num_hidden", node.usual_shape(weight).value()[0]},
                        {"flatten", flatten},
                        {"no_bias", !bias}};
  return node.Emit("FullyConnected", bias ? Edges{data, weight, *bias} : Edges{data, weight},
                   attrs);
}

Edge Scaled(NodeImport& node, Edge edge, float factor) {
  return factor == 1 ? edge : node.Emit("_mul_scalar", {edge}, {{"scalar", factor}});
}

/// Swaps the last two axes, if there are two.
Edge Swapped(NodeImport& node, Edge edge) {
  return node.rank(edge) == 1 ? edge : node.Emit("SwapAxis", {edge}, {{"dim1", -1}, {"dim2", -2}});
}

void MatMul(NodeImport& node) {
  const Edge right = node.input(1);
  if (node.dtype(right) != DType::kFloat32) {
    // A vector has no axis of its own in the result.
    const std::string rows = node.rank(node.input(0)) == 1 ? "" : "i";
    const std::string columns = node.rank(right) == 1 ? "" : "j";
    return node.Return(
        "_npi_einsum", {node.input(0), right},
        {{"subscripts", Format("...{0}k,...k{1}->...{0}{1}", rows, columns)}, {"num_args", 2}});
  }
  node.SetOutput(0, IsWeight(node, right)
                        ? Layer(node, node.input(0), TransposedWeight(node, right), false)
                        : node.Emit("_requant_matmul", {node.input(0), right}));
}

void Gemm(NodeImport& node) {
  Edge left = node.input(0);
  Edge right = node.input(1);
  const float alpha = node.attr("alpha", 1.0F);
  const float beta = node.attr("beta", 1.0F);
  std::optional<Edge> addend;
  if (node.has_input(2) && beta != 0) addend = Scaled(node, node.input(2), beta);
  if (node.flag("transA")) left = Swapped(node, left);
  const bool is_transposed = node.flag("transB");
  Edge product;
  if (IsWeight(node, right)) {
    if (!is_transposed) right = TransposedWeight(node, right);
    const int64_t outputs = node.usual_shape(right).value()[0];
    std::optional<Edge> bias;
    if (addend && alpha == 1 && node.is_constant(*addend)) {
      const std::optional<Shape> shape = node.usual_shape(*addend);
      if (shape == Shape{outputs}) bias = addend;
      if (shape == Shape{1, outputs} && node.rank(left) != 1)
        bias = node.Emit("Reshape", {*addend}, {{"shape", Ints{-1}}});
    }
    if (bias) addend.reset();
    product = Layer(node, left, right, node.rank(left) == 2, bias);
  } else {
    if (is_transposed) right = node.Emit("transpose", {right});
    product = node.Emit("_requant_matmul", {left, right});
  }
  product = Scaled(node, product, alpha);
  node.SetOutput(0, addend ? node.Emit("broadcast_add", {product, *addend}) : product);
}

void FusedMatMul(NodeImport& node) {
  if (node.flag("transBatchA") || node.flag("transBatchB")) {
    Fail(ErrorKind::kUnsupported,
         "transBatchA and transBatchB are not supported. Use the model as it was exported");
  }
  Edges inputs;
  for (const char* name : {"transA", "transB"}) {
    const Edge edge = node.input(static_cast<int>(inputs.size()));
    inputs.push_back(node.flag(name) ? Swapped(node, edge) : edge);
  }
  node.SetOutput(0, Scaled(node, node.EmitOnnx("MatMul", inputs), node.attr("alpha", 1.0F)));
}

const ImportTable kProductImports{
    {"MatMul", MatMul}, {"Gemm", Gemm}, {"com.microsoft.FusedMatMul", FusedMatMul}};

}  // namespace
}  // namespace requant::onnx
