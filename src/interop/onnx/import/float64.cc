// Layers are computed in float32, with the normalization, pooling or activation that follows at
// once. So are the few operators that are not listed here.

#include <set>

#include "graph/recurrent_layers.h"
#include "interop/onnx/import/node_import.h"

namespace requant::onnx {
namespace {

/// Those that lose nothing in float32 if their data is a layer's result, and can then be folded
/// into it or quantized with it.
bool MayGoWithLayer(const std::string& op) {
  static const std::set<std::string> kOperators{"AveragePool",
                                                "BatchNormalization",
                                                "Celu",
                                                "Elu",
                                                "Gelu",
                                                "GlobalAveragePool",
                                                "GlobalLpPool",
                                                "GlobalMaxPool",
                                                "GroupNormalization",
                                                "HardSigmoid",
                                                "InstanceNormalization",
                                                "LRN",
                                                "LayerNormalization",
                                                "LpNormalization",
                                                "LpPool",
                                                "MaxPool",
                                                "MeanVarianceNormalization",
                                                "Mish",
                                                "RMSNormalization",
                                                "Selu",
                                                "SimplifiedLayerNormalization",
                                                "Softplus",
                                                "Softsign",
                                                "SwiGLU",
                                                "Swish"};
  return kOperators.count(op) != 0;
}

bool HasOwnFloat64Data(const NodeImport& node) {
  const Node& source = node.producer(node.input(0));
  if (source.Is("_requant_cast") && HasWeights(node.producer(source.inputs[0]))) return false;
  // A normalization's parameters may have another type than its data.
  for (int index = 0; index < node.num_inputs(); ++index) {
    if (node.has_input(index) && node.dtype(node.input(index)) != DType::kFloat64) return false;
  }
  return true;
}

bool KeepsFloat64(NodeImport& node) {
  static const std::set<std::string> kOperators{"Abs",
                                                "Acos",
                                                "Acosh",
                                                "Add",
                                                "ArgMax",
                                                "ArgMin",
                                                "ArrayFeatureExtractor",
                                                "Asin",
                                                "Asinh",
                                                "Atan",
                                                "Atanh",
                                                "Bernoulli",
                                                "Cast",
                                                "CastLike",
                                                "Ceil",
                                                "CenterCropPad",
                                                "Clip",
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
                                                "LogSoftmax",
                                                "Loop",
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
                                                "RandomNormalLike",
                                                "RandomUniformLike",
                                                "Range",
                                                "Reciprocal",
                                                "Relu",
                                                "Reshape",
                                                "ReverseSequence",
                                                "Round",
                                                "Scaler",
                                                "Scan",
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
                                                "Softmax",
                                                "SpaceToDepth",
                                                "Split",
                                                "Sqrt",
                                                "Squeeze",
                                                "Sub",
                                                "Sum",
                                                "Tan",
                                                "Tanh",
                                                "TensorScatter",
                                                "Tile",
                                                "TopK",
                                                "Transpose",
                                                "Trilu",
                                                "Unique",
                                                "Unsqueeze",
                                                "Where"};
  const std::string& op = node.op_type();
  if (op == "MatMul") return !node.is_constant(node.input(1));
  if (MayGoWithLayer(op)) return HasOwnFloat64Data(node);
  return kOperators.count(op) != 0 || op.rfind("Reduce", 0) == 0 ||
         op.find("Sequence") != std::string::npos;
}

Edge InFloat32(NodeImport& node, Edge edge) {
  const Node& source = node.producer(edge);
  if (source.Is("_requant_cast") && node.dtype(source.inputs[0]) == DType::kFloat32)
    return source.inputs[0];
  return node.Emit("Cast", {edge}, {{"dtype", DType::kFloat32}});
}

/// Nothing unless simpler operators can stand in for the node.
std::optional<Edge> SpelledOutInFloat64(NodeImport& node) {
  const std::string& op = node.op_type();
  if (op == "HardSwish") {
    const Edge shifted = node.Emit("_plus_scalar", {node.input(0)}, {{"scalar", 3}});
    const Edge gate = node.Emit("clip", {shifted}, {{"a_min", 0}, {"a_max", 6}});
    return node.Emit("_div_scalar", {node.Emit("elemwise_mul", {node.input(0), gate})},
                     {{"scalar", 6}});
  }
  if (op == "ThresholdedRelu") {
    const Edge limit = node.Scalar(node.attr<float>("alpha", 1), DType::kFloat64);
    return node.EmitOnnx("Where", {node.EmitOnnx("Greater", {node.input(0), limit}), node.input(0),
                                   node.Scalar(0, DType::kFloat64)});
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
