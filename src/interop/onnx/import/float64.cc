// Layers, and the pooling, normalization and smooth activations that go with them, are computed in
// float32. All other operators keep float64.

#include <set>

#include "interop/onnx/import/node_import.h"

namespace requant::onnx {
namespace {

bool KeepsFloat64(NodeImport& node) {
  static const std::set<std::string> kOperators{"Abs",
                                                "Acos",
                                                "Acosh",
                                                "Add",
                                                "ArgMax",
                                                "ArgMin",
                                                "Asin",
                                                "Asinh",
                                                "Atan",
                                                "Atanh",
                                                "Cast",
                                                "CastLike",
                                                "Ceil",
                                                "CenterCropPad",
                                                "Compress",
                                                "Concat",
                                                "Cos",
                                                "Cosh",
                                                "CumProd",
                                                "CumSum",
                                                "DepthToSpace",
                                                "Div",
                                                "Dropout",
                                                "Einsum",
                                                "Equal",
                                                "Erf",
                                                "Exp",
                                                "Expand",
                                                "Expm1",
                                                "Flatten",
                                                "Floor",
                                                "Gather",
                                                "GatherElements",
                                                "GatherND",
                                                "Greater",
                                                "GreaterOrEqual",
                                                "Identity",
                                                "IsInf",
                                                "IsNaN",
                                                "Less",
                                                "LessOrEqual",
                                                "Log",
                                                "Log1p",
                                                "Max",
                                                "Mean",
                                                "Min",
                                                "Mod",
                                                "Mul",
                                                "Neg",
                                                "NonZero",
                                                "OneHot",
                                                "Pad",
                                                "Pow",
                                                "Range",
                                                "Reciprocal",
                                                "Relu",
                                                "Reshape",
                                                "ReverseSequence",
                                                "Round",
                                                "Scatter",
                                                "ScatterElements",
                                                "ScatterND",
                                                "Shape",
                                                "Sigmoid",
                                                "Sign",
                                                "Sin",
                                                "Sinh",
                                                "Size",
                                                "Slice",
                                                "SpaceToDepth",
                                                "Split",
                                                "Sqrt",
                                                "Squeeze",
                                                "Sub",
                                                "Sum",
                                                "Tan",
                                                "Tanh",
                                                "Tile",
                                                "TopK",
                                                "Transpose",
                                                "Trilu",
                                                "Unsqueeze",
                                                "Where"};
  const std::string& op = node.op_type();
  if (op == "MatMul") return !node.is_constant(node.input(1));
  if (op == "Clip") return node.opset() >= 11;
  return kOperators.count(op) != 0 || op.rfind("Reduce", 0) == 0 ||
         op.find("Sequence") != std::string::npos;
}

Edge InFloat32(NodeImport& node, Edge edge) {
  const Node& source = node.producer(edge);
  if (source.Is("_requant_cast") && node.dtype(source.inputs[0]) == DType::kFloat32)
    return source.inputs[0];
  return node.Emit("Cast", {edge}, {{"dtype", DType::kFloat32}});
}

/// The quantized form of a softmax is for float32, so this one is spelled out.
Edge SoftmaxInFloat64(NodeImport& node, Edge data, int64_t axis) {
  const Edge axes = node.Vector({axis});
  const Edge shifted = node.EmitOnnx("Sub", {data, node.EmitOnnx("ReduceMax", {data, axes})});
  if (node.op_type() == "LogSoftmax")
    return node.EmitOnnx("Sub", {shifted, node.EmitOnnx("ReduceLogSumExp", {shifted, axes})});
  const Edge powers = node.EmitOnnx("Exp", {shifted});
  return node.EmitOnnx("Div", {powers, node.EmitOnnx("ReduceSum", {powers, axes})});
}

/// Nothing unless simpler operators can stand in for the node.
std::optional<Edge> SpelledOutInFloat64(NodeImport& node) {
  const std::string& op = node.op_type();
  if (op == "Softmax" || op == "LogSoftmax") {
    const Edge data = node.input(0);
    if (node.opset() >= 13) return SoftmaxInFloat64(node, data, node.attr<int64_t>("axis", -1));
    const Edge rows = node.EmitOnnx("Flatten", {data}, {{"axis", node.attr<int64_t>("axis", 1)}});
    return node.EmitOnnx("Reshape",
                         {SoftmaxInFloat64(node, rows, 1), node.EmitOnnx("Shape", {data})});
  }
  if (op == "LeakyRelu" || op == "PRelu") {
    const Edge data = node.input(0);
    const Edge slope = op == "PRelu"
                           ? node.input(1)
                           : node.Scalar(node.attr<float>("alpha", 0.01F), DType::kFloat64);
    const Edge is_negative = node.EmitOnnx("Less", {data, node.Scalar(0, DType::kFloat64)});
    return node.EmitOnnx("Where", {is_negative, node.EmitOnnx("Mul", {data, slope}), data});
  }
  return std::nullopt;
}

}  // namespace

void NodeImport::TranslateInFloat64(const Translation& translation) {
  const auto float64_at = [&](int index) -> const Edge* {
    const Edge* edge = has_input(index) ? std::get_if<Edge>(&InputValue(index)) : nullptr;
    return edge != nullptr && dtype(*edge) == DType::kFloat64 ? edge : nullptr;
  };
  bool reads_float64 = false;
  for (int index = 0; index < num_inputs(); ++index)
    reads_float64 = reads_float64 || float64_at(index) != nullptr;
  const std::optional<int64_t> named =
      op_type() == "EyeLike" ? attr<int64_t>("dtype") : std::nullopt;
  const bool gives_float64 =
      named ? named == ElementType(DType::kFloat64) : float64_at(0) != nullptr;
  if ((!reads_float64 && !gives_float64) || KeepsFloat64(*this)) return translation(*this);
  if (const std::optional<Edge> result = SpelledOutInFloat64(*this)) return SetOutput(0, *result);
  // The caller counts the reads of the inputs as they were.
  const std::vector<std::optional<Value>> given = inputs_;
  for (int index = 0; index < num_inputs(); ++index) {
    if (const Edge* edge = float64_at(index)) inputs_[index] = InFloat32(*this, *edge);
  }
  translation(*this);
  inputs_ = given;
  for (auto& [index, output] : outputs_) {
    const Edge* edge = std::get_if<Edge>(&output);
    if (gives_float64 && edge != nullptr && dtype(*edge) == DType::kFloat32) {
      output = Emit("_requant_cast", {*edge}, {{"dtype", DType::kFloat64}});
    }
  }
}

}  // namespace requant::onnx
