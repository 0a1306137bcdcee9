#include "interop/onnx/import/input_defaults.h"

#include <algorithm>
#include <set>

#include "interop/onnx/import/needed_nodes.h"

namespace requant::onnx {
namespace {

bool IsOneOf(const NodeProto& node, std::initializer_list<const char*> op_types) {
  return std::find(op_types.begin(), op_types.end(), node.op_type) != op_types.end();
}

bool TakesWeightAt(const NodeProto& node, size_t input) {
  if (node.op_type == "QLinearConv" || node.op_type == "QLinearMatMul") return input == 3;
  if (node.op_type == "DequantizeLinear") return input == 0;
  return input == 1 && IsOneOf(node, {"Conv", "ConvInteger", "ConvTranspose", "Gemm", "MatMul",
                                      "MatMulInteger", "LSTM", "GRU", "RNN"});
}

/// As opposed to a parameter, a table, or a setting such as a list of axes.
bool TakesDataAt(const NodeProto& node, size_t input) {
  if (IsOneOf(node, {"LSTM", "GRU", "RNN"})) return input == 0 || input > 3;
  if (node.op_type == "Gather") return input == 1;
  if (node.op_type == "Gemm") return input != 1;
  return input == 0 ||
         IsOneOf(node, {"Add",    "Sub",   "Mul",  "Div",         "Pow",     "Mod",
                        "Max",    "Min",   "Sum",  "Mean",        "Clip",    "Where",
                        "Concat", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual",
                        "And",    "Or",    "Xor",  "Range",       "TopK",    "NonMaxSuppression"});
}

struct Parameters {
  void Survey(const GraphProto& graph) {
    for (const NodeProto& node : graph.nodes) {
      for (size_t input = 0; input < node.inputs.size(); ++input) {
        if (TakesWeightAt(node, input)) weights.insert(node.inputs[input]);
        if (!TakesDataAt(node, input)) all.insert(node.inputs[input]);
      }
      for (const GraphProto* subgraph : Subgraphs(node)) Survey(*subgraph);
    }
    // Exporters store many a weight the other way round, or in another type.
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
      if (IsOneOf(*node, {"Transpose", "Cast", "Identity"}) && !node->inputs.empty() &&
          !node->outputs.empty() && weights.count(node->outputs[0]) != 0) {
        weights.insert(node->inputs[0]);
      }
    }
  }

  std::set<std::string> weights;
  std::set<std::string> all;
};

}  // namespace

Feed TakeInputDefaults(ModelProto& model, const std::map<std::string, Shape>& requested) {
  // Before this version, every initializer had to be listed.
  constexpr int64_t kHasDefaults = 4;
  std::vector<NamedTensor>& initializers = model.graph.initializers;
  std::set<std::string> inputs;
  for (const ValueInfo& input : model.graph.inputs) inputs.insert(input.name);
  const auto is_listed = [&](const NamedTensor& tensor) { return inputs.count(tensor.name) != 0; };
  if (std::none_of(initializers.begin(), initializers.end(), is_listed)) return {};

  Parameters parameters;
  parameters.Survey(model.graph);
  const bool lists_parameters =
      model.ir_version < kHasDefaults ||
      std::any_of(initializers.begin(), initializers.end(), [&](const NamedTensor& tensor) {
        return is_listed(tensor) && parameters.weights.count(tensor.name) != 0;
      });
  Feed defaults;
  std::vector<NamedTensor> constants;
  for (NamedTensor& initializer : initializers) {
    const auto shape = requested.find(initializer.name);
    const bool is_requested = shape != requested.end();
    if (!is_listed(initializer) ||
        (!is_requested && (lists_parameters || parameters.all.count(initializer.name) != 0))) {
      constants.push_back(std::move(initializer));
    } else if (!is_requested || shape->second.has_open_extent() ||
               shape->second == initializer.tensor.shape()) {
      defaults[initializer.name] = initializer.tensor;
    }
  }
  initializers = std::move(constants);
  return defaults;
}

}  // namespace requant::onnx
