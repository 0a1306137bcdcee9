// The operators that ONNX Runtime's optimizer writes, taken apart again.

#include "interop/onnx/import/operators/lists.h"

namespace requant::onnx {
namespace {

Edge Plus(NodeImport& node, Edge edge, int input) {
  return node.has_input(input) ? node.EmitOnnx("Add", {edge, node.input(input)}) : edge;
}

Translation ContribGelu(const std::string& approximate) {
  return [=](NodeImport& node) {
    node.SetOutput(
        0, node.EmitOnnx("Gelu", {Plus(node, node.input(0), 1)}, {{"approximate", approximate}}));
  };
}

void QuickGelu(NodeImport& node) {
  const Edge scaled =
      node.Emit("_mul_scalar", {node.input(0)}, {{"scalar", node.attr("alpha", 1.702F)}});
  node.Return("elemwise_mul", {node.input(0), node.EmitOnnx("Sigmoid", {scaled})});
}

/// The RMS form has no beta, so its bias comes one input earlier.
template <bool kRms>
void SkipNormalization(NodeImport& node) {
  const Edge sum = Plus(node, Plus(node, node.input(0), kRms ? 3 : 4), 1);
  const Edge beta = !kRms && node.has_input(3) ? node.input(3) : Edge();
  node.SetOutput(
      0, node.EmitOnnx(kRms ? "RMSNormalization" : "LayerNormalization", {sum, node.input(2), beta},
                       {{"epsilon", node.attr("epsilon", 1e-12F)}}));
  node.SetOutput(3, sum);
}

/// BERT's three embeddings and their normalization. In the quantized form, the five parameters are
/// codes, whose scales are 6 inputs further on and whose zero points 11.
template <bool kQuantized>
void EmbedNormalization(NodeImport& node) {
  node.Ignore({"mask_index_type"});
  const auto in_float = [&](Edge values, int input) {
    if (!kQuantized) return values;
    return node.EmitOnnx("DequantizeLinear",
                         {values, node.input(input + 6), node.input(input + 11)});
  };
  const auto rows_of = [&](int table, Edge ids) {
    return in_float(node.EmitOnnx("Gather", {node.input(table), ids}), table);
  };
  const Edge ids = node.input(0);
  const Edge words = rows_of(2, ids);
  const Edge positions = !kQuantized && node.has_input(8)
                             ? node.input(8)
                             : CountUpTo(node, ExtentList(node, ids, 1, 2));
  Edge sum = node.Emit("broadcast_add", {words, rows_of(3, positions)});
  if (node.has_input(1)) sum = node.Emit("broadcast_add", {sum, rows_of(4, node.input(1))});
  node.SetOutput(0, node.EmitOnnx("LayerNormalization",
                                  {sum, in_float(node.input(5), 5), in_float(node.input(6), 6)},
                                  {{"epsilon", node.attr("epsilon", 1e-12F)}}));
  node.SetOutput(2, sum);
  if (!node.needs_output(1)) return;
  // The count of each sample's tokens, or 0 without a mask.
  const Edge mask = node.has_input(7) ? node.input(7) : node.Emit("zeros_like", {ids});
  const Edge is_token = node.EmitOnnx("Equal", {mask, node.Scalar(1, node.dtype(mask))});
  const Edge ones = node.Emit("Cast", {is_token}, {{"dtype", DType::kInt32}});
  node.SetOutput(1,
                 node.EmitOnnx("ReduceSum", {ones, node.Vector({1})}, {{"keepdims", int64_t{0}}}));
}

Edge Activated(NodeImport& node, const std::string& name, const std::vector<float>& params,
               Edge data) {
  if (name.empty()) return data;
  if (name == "Clip" && params.size() == 2) {
    return node.Emit("clip", {data}, {{"a_min", params[0]}, {"a_max", params[1]}});
  }
  static const std::set<std::string> kActivations = {
      "Relu",        "LeakyRelu", "Elu",  "Selu",     "ThresholdedRelu", "Sigmoid",
      "HardSigmoid", "HardSwish", "Tanh", "Softplus", "Softsign",        "Gelu"};
  if (kActivations.count(name) == 0)
    Fail(ErrorKind::kUnsupported, "the activation '{}' is not supported", name);
  std::map<std::string, Attribute> attributes;
  for (const float value : params) attributes.emplace(attributes.empty() ? "alpha" : "beta", value);
  return node.EmitOnnx(name, {data}, attributes);
}

Edges FirstThree(const NodeImport& node) {
  return {node.input(0), node.input(1), node.has_input(2) ? node.input(2) : Edge()};
}

void FusedConv(NodeImport& node) {
  const auto name = node.attr<std::string>("activation", "");
  const auto params = node.attr<std::vector<float>>("activation_params", {});
  node.SetOutput(
      0, Activated(node, name, params, Plus(node, node.Delegate("Conv", FirstThree(node)), 3)));
}

void FusedGemm(NodeImport& node) {
  const auto name = node.attr<std::string>("activation", "");
  std::vector<float> params;
  for (const char* param : {"activation_alpha", "activation_beta"}) {
    if (const std::optional<float> value = node.attr<float>(param)) params.push_back(*value);
  }
  node.SetOutput(0, Activated(node, name, params, node.Delegate("Gemm", FirstThree(node))));
}

const ImportTable kContribImports{
    {"com.microsoft.Gelu", ContribGelu("none")},
    {"com.microsoft.BiasGelu", ContribGelu("none")},
    {"com.microsoft.FastGelu", ContribGelu("tanh")},
    {"com.microsoft.QuickGelu", QuickGelu},
    {"com.microsoft.SkipLayerNormalization", SkipNormalization<false>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", SkipNormalization<true>},
    {"com.microsoft.EmbedLayerNormalization", EmbedNormalization<false>},
    {"com.microsoft.QEmbedLayerNormalization", EmbedNormalization<true>},
    {"com.microsoft.FusedConv", FusedConv},
    {"com.microsoft.FusedGemm", FusedGemm},
};

}  // namespace
}  // namespace requant::onnx
