// The float operators that ONNX Runtime's optimizer writes, taken apart again.

#include "interop/onnx/import/node_import.h"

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

Edge Activated(NodeImport& node, const std::string& name, const std::vector<float>& params,
               Edge data) {
  if (name.empty()) return data;
  if (name == "Clip" && params.size() == 2) {
    return node.Emit("clip", {data}, {{"a_min", params[0]}, {"a_max", params[1]}});
  }
  static const std::set<std::string> kActivations = {
      "Relu",        "LeakyRelu", "Elu",  "Selu",     "ThresholdedRelu", "Sigmoid",
      "HardSigmoid", "HardSwish", "Tanh", "Softplus", "Softsign",        "Gelu"};
  if (kActivations.count(name) == 0) Fail("the activation '{}' is not supported", name);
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
    {"com.microsoft.FusedConv", FusedConv},
    {"com.microsoft.FusedGemm", FusedGemm},
};

}  // namespace
}  // namespace requant::onnx
