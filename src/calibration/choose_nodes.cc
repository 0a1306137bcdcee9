#include "calibration/choose_nodes.h"

#include <algorithm>

#include "graph/inference.h"
#include "graph/node_error.h"
#include "operator/tensor/elementwise.h"
#include "operator/tensor/moves.h"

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

/// Marks what the marked nodes are computed from. The search ends at a product, whose sums go to
/// float unrounded.
void MarkSources(const Graph& graph, const Twins& twins, std::vector<bool>& marked) {
  for (int id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    if (AttrOf<FWeights>(node) != nullptr || (twins[id] && GivesSums(*twins[id])))
      marked[id] = false;
    for (int input = 0; marked[id] && input < static_cast<int>(node.inputs.size()); ++input) {
      if (!Holds<FReadsOnlyShape>(node, input)) marked[node.inputs[input].node] = true;
    }
  }
}

/// The adds ahead of a softmax, and all from there up to and with it.
std::vector<bool> FindMaskedLogits(const Graph& graph, const Twins& twins) {
  std::vector<bool> logits(graph.size());
  for (int id = 0; id < graph.size(); ++id) logits[id] = HasFlag<FReadsLogits>(graph.nodes[id]);
  MarkSources(graph, twins, logits);
  std::vector<bool> masked(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    const std::vector<Edge>& inputs = graph.nodes[id].inputs;
    const std::string* binary = AttrOf<FBinary>(graph.nodes[id]);
    const bool adds = binary != nullptr && (*binary == "add" || *binary == "sub");
    masked[id] = logits[id] && (adds || std::any_of(inputs.begin(), inputs.end(), [&](Edge input) {
                                  return masked[input.node];
                                }));
  }
  return masked;
}

/// Leaves in float the nodes that indices and masks pass through: 8 bits would move an index, and
/// one range for logits and a mask would leave nothing of the logits.
void DropAroundIndicesAndMasks(const Graph& graph, Twins& twins) {
  std::vector<bool> in_float = FindMaskedLogits(graph, twins);
  for (const Node& node : graph.nodes) {
    if (Holds<FReadsWholeNumbers>(node)) in_float[node.inputs[0].node] = true;
    for (int input = 0; input < static_cast<int>(node.inputs.size()); ++input) {
      if (Holds<FReadsIndices>(node, input)) in_float[node.inputs[input].node] = true;
    }
  }
  MarkSources(graph, twins, in_float);
  for (int id = 0; id < graph.size(); ++id) {
    if (in_float[id]) twins[id].reset();
  }
}

/// Keeps a kSupport node only where it links two kMust nodes, and so saves a conversion. A table of
/// parameters counts as one at the start, since it is converted for free. A clamp counts as one at
/// the end if the product before it is rounded anyway, since it narrows that range.
void DropUnlinked(const Graph& graph, const TargetTraits& target, Twins& twins) {
  std::vector<bool> follows(graph.size());
  std::vector<bool> leads(graph.size());
  std::vector<bool> rounded_anyway(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    if (!twins[id]) continue;
    const std::vector<Edge> inputs = QuantizedInputs(graph, twins, id);
    rounded_anyway[id] = GivesSums(*twins[id])
                             ? !target.gives_float(graph.nodes[id])
                             : std::any_of(inputs.begin(), inputs.end(),
                                           [&](Edge input) { return rounded_anyway[input.node]; });
    leads[id] = TagOf(graph.nodes[id]) == QuantizeType::kMust;
    follows[id] = leads[id] ||
                  std::any_of(inputs.begin(), inputs.end(),
                              [&](Edge input) { return follows[input.node]; }) ||
                  std::all_of(inputs.begin(), inputs.end(),
                              [&](Edge input) { return graph.producer(input).is_constant(); });
    if (rounded_anyway[id] && AttrOf<FClamp>(*twins[id]) != nullptr) leads[id] = true;
  }
  for (int id = graph.size() - 1; id >= 0; --id) {
    if (!follows[id] || !leads[id]) twins[id].reset();
    if (!twins[id]) continue;
    for (const Edge input : QuantizedInputs(graph, twins, id)) leads[input.node] = true;
  }
}

}  // namespace

bool GivesSums(const Node& twin) {
  return HasFlag<FNeedRequantize>(twin) && !Holds<FTakesCalibratedRange>(twin);
}

std::vector<Edge> QuantizedInputs(const Graph& graph, const Twins& twins, int id) {
  const std::vector<Edge>& all = graph.nodes[id].inputs;
  std::vector<Edge> inputs;
  for (size_t input = 0; twins[id] && input < all.size(); ++input) {
    if (!Holds<FAvoidQuantizeInput>(*twins[id], static_cast<int>(input))) {
      inputs.push_back(all[input]);
    }
  }
  return inputs;
}

Twins ChooseNodes(const Graph& graph, QuantizeMode mode, const TargetTraits& target,
                  const std::function<bool(const Node&)>& is_excluded) {
  const EdgeMap<DType> types = InferTypes(graph);
  Twins twins(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (TagOf(node) == QuantizeType::kNone || !target.has_kernel(node) || is_excluded(node) ||
        HasUnknownWeights(graph, node)) {
      continue;
    }
    twins[id] = AtNode(node, [&] { return (*AttrOf<FQuantizedOp>(node))(node); });
    const std::vector<Edge> inputs = QuantizedInputs(graph, twins, id);
    if (std::any_of(inputs.begin(), inputs.end(),
                    [&](Edge input) { return types[input] != DType::kFloat32; })) {
      twins[id].reset();
    }
  }
  DropAroundIndicesAndMasks(graph, twins);
  if (mode == QuantizeMode::kSmart) DropUnlinked(graph, target, twins);
  return twins;
}

}  // namespace requant
