#include "interop/onnx/import/input_defaults.h"

#include <algorithm>
#include <set>
#include <utility>

#include "graph/rewrite.h"
#include "interop/onnx/import/needed_nodes.h"
#include "requant/plugin/op_attrs.h"

namespace requant::onnx {
namespace {

/// Before this version every initializer had to be listed, and none can be fed.
constexpr int64_t kHasDefaults = 4;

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

/// A node and one of its inputs.
using InputSlot = std::pair<const NodeProto*, size_t>;

void FindInputSlots(const GraphProto& graph, std::map<std::string, std::vector<InputSlot>>& slots) {
  for (const NodeProto& node : graph.nodes) {
    for (size_t input = 0; input < node.inputs.size(); ++input)
      slots[node.inputs[input]].emplace_back(&node, input);
    for (const GraphProto* subgraph : Subgraphs(node)) FindInputSlots(*subgraph, slots);
  }
}

/// Whether the translation of a node stores the transpose of a constant matrix at this input.
bool StoresTransposed(const NodeProto& node, size_t input) {
  if (input != 1 || node.op_type != "Gemm") return input == 1 && node.op_type == "MatMul";
  const auto found = node.attributes.find("transB");
  const auto* flag =
      found != node.attributes.end() ? std::get_if<int64_t>(&found->second) : nullptr;
  return flag == nullptr || *flag == 0;
}

}  // namespace

ListedParameters::ListedParameters(const ModelProto& model) {
  if (model.ir_version < kHasDefaults) return;
  std::set<std::string> inputs;
  for (const ValueInfo& input : model.graph.inputs) inputs.insert(input.name);
  std::map<std::string, std::vector<InputSlot>> slots;
  for (const auto& [name, tensor] : model.graph.initializers) {
    if (inputs.count(name) == 0 || tensor.dtype() != DType::kFloat32) continue;
    if (slots.empty()) FindInputSlots(model.graph, slots);
    if (slots[name].size() != 1) continue;
    const auto [reader, input] = slots[name][0];
    if (!IsOneOf(*reader, {"Add", "BatchNormalization", "Conv", "ConvTranspose", "Div", "Gather",
                           "Gemm", "InstanceNormalization", "LayerNormalization", "MatMul", "Mul",
                           "Sub", "Transpose"})) {
      continue;
    }
    Listed& listed = listed_[name];
    listed.shape = tensor.shape();
    listed.is_transposed = listed.shape.rank() == 2 && StoresTransposed(*reader, input);
    if (listed.is_transposed) std::swap(listed.shape[0], listed.shape[1]);
    if (reader->op_type == "Add") listed.value = tensor;
  }
}

std::map<std::string, bool> ListedParameters::KeptIn(const Graph& graph) const {
  std::map<std::string, bool> kept;
  if (listed_.empty() || std::any_of(graph.nodes.begin(), graph.nodes.end(), IsQuantized))
    return kept;
  std::vector<bool> reads_data(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    reads_data[id] =
        node.is_input() || std::any_of(node.inputs.begin(), node.inputs.end(),
                                       [&](Edge input) -> bool { return reads_data[input.node]; });
  }
  const Readers readers(graph);
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    const auto found = node.is_constant() ? listed_.find(node.name) : listed_.end();
    if (found == listed_.end()) continue;
    const auto& [shape, is_transposed, value] = found->second;
    // What follows from constants alone may also have been computed on loading.
    const std::optional<int> reader = readers.Sole({id, 0});
    if (reader && reads_data[*reader] && node.value.shape() == shape &&
        (!value.has_data() || value.ToVector<float>() == node.value.ToVector<float>())) {
      kept[node.name] = is_transposed;
    }
  }
  return kept;
}

Feed TakeInputDefaults(ModelProto& model, const std::map<std::string, Shape>& requested) {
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
