#include "calibration/choose_nodes.h"

#include <algorithm>

#include "graph/inference.h"
#include "graph/node_error.h"
#include "requant/plugin/op.h"

namespace requant {
namespace {

QuantizeType TagOf(const Node& node) {
  const QuantizeType* tag = AttrOf<FQuantizable>(node);
  return tag != nullptr && AttrOf<FQuantizedOp>(node) != nullptr ? *tag : QuantizeType::kNone;
}

/// Weights are rounded beforehand, so they must be known.
bool HasUnknownWeights(const Graph& graph, const Node& node) {
  return AttrOf<FWeights>(node) != nullptr &&
         !std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                      [&](Edge input) { return graph.producer(input).is_constant(); });
}

/// Keeps a kSupport node only where it links two kMust nodes, and so saves a conversion. A table of
/// parameters counts as one at the start, since it is converted for free.
void DropUnlinked(const Graph& graph, Twins& twins) {
  std::vector<bool> follows(graph.size());
  std::vector<bool> leads(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    if (!twins[id]) continue;
    const std::vector<Edge> inputs = QuantizedInputs(graph, twins, id);
    leads[id] = TagOf(graph.nodes[id]) == QuantizeType::kMust;
    follows[id] = leads[id] ||
                  std::any_of(inputs.begin(), inputs.end(),
                              [&](Edge input) { return follows[input.node]; }) ||
                  std::all_of(inputs.begin(), inputs.end(),
                              [&](Edge input) { return graph.producer(input).is_constant(); });
  }
  for (int id = graph.size() - 1; id >= 0; --id) {
    if (!follows[id] || !leads[id]) twins[id].reset();
    if (!twins[id]) continue;
    for (const Edge input : QuantizedInputs(graph, twins, id)) leads[input.node] = true;
  }
}

}  // namespace

std::vector<Edge> QuantizedInputs(const Graph& graph, const Twins& twins, int id) {
  const std::vector<Edge>& all = graph.nodes[id].inputs;
  std::vector<Edge> inputs;
  for (size_t input = 0; twins[id] && input < all.size(); ++input) {
    if (!Holds<FAvoidQuantizeInput>(*twins[id], static_cast<int>(input)))
      inputs.push_back(all[input]);
  }
  return inputs;
}

Twins ChooseNodes(const Graph& graph, QuantizeMode mode,
                  const std::function<bool(const Node&)>& is_excluded) {
  const EdgeMap<DType> types = InferTypes(graph);
  Twins twins(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (TagOf(node) == QuantizeType::kNone || is_excluded(node) || HasUnknownWeights(graph, node))
      continue;
    twins[id] = AtNode(node, [&] { return (*AttrOf<FQuantizedOp>(node))(node); });
    const std::vector<Edge> inputs = QuantizedInputs(graph, twins, id);
    if (std::any_of(inputs.begin(), inputs.end(),
                    [&](Edge input) { return types[input] != DType::kFloat32; })) {
      twins[id].reset();
    }
  }
  if (mode == QuantizeMode::kSmart) DropUnlinked(graph, twins);
  return twins;
}

}  // namespace requant
