#include "graph_pass/analysis/cached_attention.h"

#include <algorithm>

#include "requant/plugin/op_attrs.h"

namespace requant {
namespace {

bool Multiplies(const Node& node) {
  return AttrOf<FWeights>(node) != nullptr || KindOf(node) == OpKind::kMatrixProduct;
}

/// Marks what is computed from the marked nodes, through nodes that `passes` holds for.
template <class Passes>
std::vector<bool> WithFollowers(const Graph& graph, std::vector<bool> marked,
                                const Passes& passes) {
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    for (int input = 0; input < static_cast<int>(node.inputs.size()); ++input) {
      if (marked[node.inputs[input].node] && passes(node, input)) marked[id] = true;
    }
  }
  return marked;
}

/// The copies of tensors by heads that come into the graph, and of any that leave it.
std::vector<bool> FindCacheCopies(const Graph& graph) {
  std::vector<bool> marked(graph.size());
  for (const Output& output : graph.outputs) marked[output.edge.node] = true;
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.is_input() && node.shape && node.shape->rank() >= 4) marked[id] = true;
    for (const Subgraph& subgraph : node.subgraphs) {
      for (const Edge result : subgraph.results) marked[result.node] = true;
    }
  }
  return WithFollowers(graph, marked, [](const Node& node, int input) {
    return KindOf(node) == OpKind::kJoin || (KindOf(node) == OpKind::kMove && input == 0);
  });
}

}  // namespace

std::vector<bool> FindCachedAttention(const Graph& graph) {
  std::vector<bool> shares(graph.size());
  for (int id = 0; id < graph.size(); ++id)
    shares[id] = KindOf(graph.nodes[id]) == OpKind::kSoftmax;
  shares = WithFollowers(graph, shares, [](const Node& node, int input) {
    return !Multiplies(node) && !ReadsOnlyShape(node, input);
  });
  const std::vector<bool> copies = FindCacheCopies(graph);
  std::vector<bool> products(graph.size());
  std::vector<bool> leads_there(graph.size());
  for (int id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    if (KindOf(node) == OpKind::kMatrixProduct) {
      const bool weighs = shares[node.inputs[0].node] && copies[node.inputs[1].node];
      products[id] = weighs || leads_there[id];
      if (weighs) leads_there[node.inputs[0].node] = true;
    } else if (leads_there[id] && !Multiplies(node)) {
      for (int input = 0; input < static_cast<int>(node.inputs.size()); ++input) {
        if (!ReadsOnlyShape(node, input)) leads_there[node.inputs[input].node] = true;
      }
    }
  }
  return products;
}

}  // namespace requant
