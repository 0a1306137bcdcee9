#include "graph_pass/analysis/masks.h"

#include <algorithm>

#include "graph/rewrite.h"
#include "requant/plugin/op_attrs.h"

namespace requant {
namespace {

/// Marks what the marked nodes are computed from. The search ends at a product, whose sums go to
/// float unrounded.
std::vector<bool> WithSources(const Graph& graph, std::vector<bool> marked) {
  for (int id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    if (AttrOf<FWeights>(node) != nullptr || KindOf(node) == OpKind::kMatrixProduct)
      marked[id] = false;
    for (int input = 0; marked[id] && input < static_cast<int>(node.inputs.size()); ++input) {
      if (!ReadsOnlyShape(node, input)) marked[node.inputs[input].node] = true;
    }
  }
  return marked;
}

/// An add, or what has no 8-bit form and chooses: a `where`, or a softmax with lengths.
bool MayApplyMask(const Node& node) {
  if (const std::optional<std::string> binary = BinaryOf(node))
    return *binary == "add" || *binary == "sub";
  return node.inputs.size() > 1 &&
         (AttrOf<FQuantizedOp>(node) == nullptr || KindOf(node) == OpKind::kSoftmax);
}

/// Marks the nodes on the way to a softmax that `starts` holds for, and those after them.
template <class Starts>
std::vector<bool> OnTheWayToSoftmax(const Graph& graph, const Starts& starts) {
  std::vector<bool> logits(graph.size());
  for (int id = 0; id < graph.size(); ++id)
    logits[id] = KindOf(graph.nodes[id]) == OpKind::kSoftmax;
  logits = WithSources(graph, logits);
  std::vector<bool> marked(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    const std::vector<Edge>& inputs = graph.nodes[id].inputs;
    marked[id] = logits[id] && (starts(graph.nodes[id]) ||
                                std::any_of(inputs.begin(), inputs.end(),
                                            [&](Edge input) { return marked[input.node]; }));
  }
  return marked;
}

bool IsLogarithm(const Node& node) { return node.Is("log") || node.Is("log2") || node.Is("log10"); }

bool HasNoNegativeWeight(const Graph& graph, const Node& node) {
  const auto is_filter = [&](Edge input) {
    const Tensor& weights = graph.producer(input).value;
    return weights.has_data() && weights.dtype() == DType::kFloat32 &&
           std::none_of(weights.data<float>(), weights.data<float>() + weights.size(),
                        [](float weight) { return weight < 0; });
  };
  return (AttrOf<FWeights>(node) != nullptr || KindOf(node) == OpKind::kMatrixProduct) &&
         (is_filter(node.inputs[0]) || is_filter(node.inputs[1]));
}

}  // namespace

std::vector<bool> FindIndexSources(const Graph& graph) {
  std::vector<bool> indices(graph.size());
  for (const Node& node : graph.nodes) {
    for (int input = 0; input < static_cast<int>(node.inputs.size()); ++input) {
      if (ReadsIndices(node, input)) indices[node.inputs[input].node] = true;
    }
  }
  return WithSources(graph, indices);
}

std::vector<bool> FindFilterBanks(const Graph& graph) {
  std::vector<bool> to_logarithm(graph.size());
  for (int id = 0; id < graph.size(); ++id) to_logarithm[id] = IsLogarithm(graph.nodes[id]);
  to_logarithm = WithSources(graph, to_logarithm);
  std::vector<bool> marked(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    if (!to_logarithm[id]) continue;
    for (const Edge input : graph.nodes[id].inputs) {
      if (HasNoNegativeWeight(graph, graph.producer(input))) marked[input.node] = true;
      if (marked[input.node] && !IsLogarithm(graph.producer(input))) marked[id] = true;
    }
  }
  return marked;
}

std::vector<bool> FindMaskedLogits(const Graph& graph) {
  return WithSources(graph, OnTheWayToSoftmax(graph, MayApplyMask));
}

std::vector<bool> FindMaskedAttention(const Graph& graph) {
  std::vector<bool> masked = OnTheWayToSoftmax(graph, MayApplyMask);
  const std::vector<bool> scores = OnTheWayToSoftmax(graph, [&](const Node& node) {
    return std::any_of(node.inputs.begin(), node.inputs.end(), [&](Edge input) {
      return KindOf(graph.producer(input)) == OpKind::kMatrixProduct;
    });
  });
  for (int id = 0; id < graph.size(); ++id) {
    masked[id] = masked[id] && scores[id] && graph.nodes[id].Is("softmax");
  }
  return masked;
}

Graph WithPaddedSums(const Graph& graph) {
  const std::vector<bool> masked = FindMaskedAttention(graph);
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    if (!masked[id]) return std::nullopt;
    const Node& node = graph.nodes[id];
    Attrs attrs = node.attrs;
    attrs["padded_sum"] = "True";
    return std::vector{rewriter.Call("softmax", node.name, rewriter.Map(node.inputs), attrs)};
  });
}

}  // namespace requant
