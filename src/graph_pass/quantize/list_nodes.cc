// A model's nodes as users see them.

#include <algorithm>

#include "graph/forward.h"
#include "graph/recurrent_layers.h"
#include "graph_pass/quantize/float_names.h"
#include "graph_pass/quantize/quantized_edge.h"
#include "operator/recurrent/recurrent.h"
#include "requant/inspect.h"

namespace requant {
namespace {

/// In the order of Scheme.
const std::vector<std::string> kSchemeNames{"float", "per-tensor", "per-row", "per-row-state",
                                            "int16"};

Scheme SchemeOfNode(const Graph& graph, const Node& node) {
  if (!ComputesInIntegers(node) && !IsConversion(node)) return Scheme::kFloat;
  if (const auto* recurrent = node.find_param<RecurrentParam>()) {
    return recurrent->float_weight ? Scheme::kPerRowState : Scheme::kPerRow;
  }
  const auto gives_int16 = [](const Node& each) {
    const auto type = each.attrs.find("out_type");
    return type != each.attrs.end() && type->second == "int16";
  };
  if (gives_int16(node) || gives_int16(graph.producer(node.inputs[0]))) return Scheme::kInt16;
  const bool rounds_rows =
      RangeSourceOf(node) == RangeSource::kRows || (IsQuantizer(node) && !IsConversion(node));
  const bool reads_rows = RangeSourceOf(graph.producer(node.inputs[0])) == RangeSource::kRows;
  // A table's rows were rounded beforehand.
  const bool has_table_of_rows =
      QuantizedInputOf(node, 1).by_rows && graph.producer(node.inputs.back()).value.size() > 1;
  return rounds_rows || reads_rows || has_table_of_rows ? Scheme::kPerRow : Scheme::kPerTensor;
}

/// Codes come with a minimum and a maximum, which are no tensors of the float model.
std::vector<Edge> DataInputs(const Node& node) {
  if (!IsQuantized(node) && !IsConversion(node)) return node.inputs;
  if (IsConversion(node)) return {node.inputs[0]};
  std::vector<Edge> inputs;
  for (const Operand& operand : OperandsOf(node)) {
    const auto* codes = std::get_if<QuantizedEdge>(&operand);
    inputs.push_back(codes != nullptr ? codes->data : std::get<Edge>(operand));
  }
  return inputs;
}

std::optional<std::pair<float, float>> RangeInAttrs(const Node& node) {
  const auto end = [&](const char* key) {
    std::optional<float> value;
    if (const auto text = node.attrs.find(key); text != node.attrs.end())
      ParseField(text->second, value);
    return value;
  };
  const std::optional<float> min = end("min_calib_range");
  const std::optional<float> max = end("max_calib_range");
  if (!min || !max) return std::nullopt;
  return std::pair(*min, *max);
}

}  // namespace

std::vector<NodeInfo> ListNodes(const Model& model) {
  const Graph& graph = model.graph();
  std::vector<NodeInfo> nodes;
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.op == nullptr) continue;
    NodeInfo info{node.name, node.op->name, {}, {}, SchemeOfNode(graph, node), RangeInAttrs(node)};
    for (const Edge input : DataInputs(node)) info.inputs.push_back(FloatTensorName(graph, input));
    for (int index = 0; index < DataOutputCount(node); ++index) {
      info.outputs.push_back(FloatTensorName(graph, {id, index}));
    }
    nodes.push_back(std::move(info));
  }
  return nodes;
}

std::string ToString(Scheme scheme) { return kSchemeNames.at(static_cast<size_t>(scheme)); }

Scheme ParseScheme(const std::string& name) {
  const auto found = std::find(kSchemeNames.begin(), kSchemeNames.end(), name);
  if (found == kSchemeNames.end()) {
    Fail(ErrorKind::kInvalidOption, "there is no scheme '{}'. The choices are {}", name,
         QuoteList(kSchemeNames));
  }
  return static_cast<Scheme>(found - kSchemeNames.begin());
}

}  // namespace requant
