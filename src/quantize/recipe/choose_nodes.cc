#include "quantize/recipe/choose_nodes.h"

#include <algorithm>

#include "graph/inference.h"
#include "graph/node_error.h"
#include "graph_pass/masks.h"
#include "requant/plugin/op_attrs.h"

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

void Drop(const std::vector<bool>& marked, const char* reason, NodeChoice& choice) {
  for (size_t id = 0; id < marked.size(); ++id) {
    if (!marked[id] || !choice.twins[id]) continue;
    choice.twins[id].reset();
    choice.reasons[id] = reason;
  }
}

/// The layers that the policy names, and with `smart` the products between activations, whose one
/// side tends to be a softmax's small shares.
void ChooseRows(const Graph& graph, const NodePolicy& policy, NodeChoice& choice) {
  std::vector<bool> from_image(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (!choice.twins[id]) continue;
    const std::vector<Edge> inputs = QuantizedInputs(graph, choice.twins, id);
    const bool reads_image = std::any_of(inputs.begin(), inputs.end(),
                                         [&](Edge input) { return from_image[input.node]; });
    const bool is_layer = AttrOf<FWeights>(node) != nullptr;
    from_image[id] = is_layer ? AttrOf<FChannelsLast>(node) != nullptr : reads_image;
    if (AttrOf<FByRowsOp>(node) == nullptr || !GivesSums(*choice.twins[id])) continue;
    if (is_layer ? policy.wants_rows(node, reads_image) : policy.mode == QuantizeMode::kSmart) {
      choice.twins[id].reset();
      choice.by_rows[id] = true;
      from_image[id] = false;
    }
  }
}

/// A large table is worth storing in 8 bits even where its rows go straight to float.
bool IsLargeTable(const Graph& graph, const Twins& twins, int id) {
  constexpr int64_t kLeastSize = 1 << 16;
  const std::vector<Edge> inputs = QuantizedInputs(graph, twins, id);
  return AttrOf<FByRowsOp>(graph.nodes[id]) != nullptr && inputs.size() == 1 &&
         graph.producer(inputs[0]).is_constant() &&
         graph.producer(inputs[0]).value.size() >= kLeastSize;
}

/// Keeps a kSupport node only where it links two kMust nodes, and so saves a conversion. A table of
/// parameters counts as one at the start, since it is converted for free. A clamp counts as one at
/// the end if the product before it is rounded anyway, since it narrows that range.
void DropUnlinked(const Graph& graph, const TargetTraits& target, NodeChoice& choice) {
  Twins& twins = choice.twins;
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
    if (rounded_anyway[id] && ClampOf(*twins[id]).has_value()) leads[id] = true;
  }
  for (int id = graph.size() - 1; id >= 0; --id) {
    if (!twins[id]) continue;
    if (!follows[id] || !leads[id]) {
      choice.by_rows[id] = target.has_row_ranges && IsLargeTable(graph, twins, id);
      if (!choice.by_rows[id])
        choice.reasons[id] = "it does not lie between two int8 layers with fixed ranges";
      twins[id].reset();
      continue;
    }
    for (const Edge input : QuantizedInputs(graph, twins, id)) leads[input.node] = true;
  }
}

}  // namespace

bool GivesSums(const Node& twin) {
  return HasFlag<FNeedRequantize>(twin) && !TakesCalibratedRange(twin);
}

std::vector<Edge> QuantizedInputs(const Graph& graph, const Twins& twins, int id) {
  const std::vector<Edge>& all = graph.nodes[id].inputs;
  std::vector<Edge> inputs;
  for (size_t input = 0; twins[id] && input < all.size(); ++input) {
    if (!StaysFloat(*twins[id], static_cast<int>(input))) {
      inputs.push_back(all[input]);
    }
  }
  return inputs;
}

NodeChoice FindCandidates(const Graph& graph, const TargetTraits& target,
                          const std::function<std::optional<std::string>(const Node&)>& objection) {
  const EdgeMap<DType> types = InferTypes(graph);
  NodeChoice choice{Twins(graph.size()), std::vector<bool>(graph.size()),
                    std::vector<std::string>(graph.size())};
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (TagOf(node) == QuantizeType::kNone) continue;
    std::optional<std::string> reason = objection(node);
    if (!target.has_kernel(node)) reason = "the target has no int8 kernel for it";
    if (HasUnknownWeights(graph, node)) reason = "its weights are no parameters";
    if (reason) {
      choice.reasons[id] = *reason;
      continue;
    }
    choice.twins[id] = AtNode(node, [&] { return (*AttrOf<FQuantizedOp>(node))(node); });
    const std::vector<Edge> inputs = QuantizedInputs(graph, choice.twins, id);
    if (std::any_of(inputs.begin(), inputs.end(),
                    [&](Edge input) { return types[input] != DType::kFloat32; })) {
      choice.twins[id].reset();
    }
  }
  Drop(FindIndexSources(graph), "it leads to indices", choice);
  Drop(FindMaskedLogits(graph), "a mask may be applied on its way to a softmax", choice);
  return choice;
}

NodeChoice ChooseNodes(const Graph& graph, NodeChoice candidates, const NodePolicy& policy) {
  std::vector<bool> spared(graph.size());
  for (int id = 0; id < graph.size(); ++id)
    spared[id] = policy.spared.count(graph.nodes[id].name) > 0;
  Drop(spared, "rounding its data did too much damage", candidates);
  if (policy.target.has_row_ranges) ChooseRows(graph, policy, candidates);
  if (policy.mode == QuantizeMode::kSmart) DropUnlinked(graph, policy.target, candidates);
  return candidates;
}

}  // namespace requant
