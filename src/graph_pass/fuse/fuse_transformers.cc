#include "graph_pass/fuse/fuse_transformers.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "graph/subgraphs.h"
#include "graph_pass/analysis/cached_attention.h"
#include "graph_pass/fuse/transformer_patterns.h"

namespace requant {
namespace {

/// Each layer of an export works out the same extents anew, from tensors that fusing drops.
class SharedExtents {
 public:
  explicit SharedExtents(const ShapeMatcher& match) : match_(match), scopes_(match.graph.size()) {
    int count = 0;
    for (const Node& node : match.graph.nodes) {
      for (const Subgraph& subgraph : node.subgraphs) {
        ++count;
        for (const int id : subgraph.nodes) scopes_[id] = count;
      }
    }
  }

  /// A constant or an earlier tensor that is proved to equal the node's result.
  std::optional<Edge> StandIn(Rewriter& rewriter, int id) {
    const Node& node = match_.graph.nodes[id];
    const TensorFacts& known = match_.facts[{id, 0}];
    if (IsControlFlow(node) || known.is_impossible || known.dtype != DType::kInt64)
      return std::nullopt;
    if (known.value.has_data())
      return rewriter.Parameter(node.name, known.value.As(Layout::kRowMajor));
    if (!known.partial_value.has_data() || known.partial_value.shape().rank() > 1)
      return std::nullopt;
    const std::vector<int64_t> elements = known.partial_value.ToVector<int64_t>();
    if (std::count(elements.begin(), elements.end(), kUnknownExtent) != 0) return std::nullopt;
    const int rank = known.partial_value.shape().rank();
    for (const int scope : {0, scopes_[id]}) {
      const auto found = first_.find({scope, rank, elements});
      if (found != first_.end()) return rewriter.Map(Edge{found->second, 0});
    }
    first_[{scopes_[id], rank, elements}] = id;
    return std::nullopt;
  }

 private:
  const ShapeMatcher& match_;
  std::vector<int> scopes_;  // The subgraph of each node, from 1 on.
  std::map<std::tuple<int, int, std::vector<int64_t>>, int> first_;
};

bool MayHaveAttention(const Graph& graph) {
  const auto has = [&](OpKind kind) {
    return std::any_of(graph.nodes.begin(), graph.nodes.end(),
                       [&](const Node& node) { return KindOf(node) == kind; });
  };
  return has(OpKind::kSoftmax) && has(OpKind::kMatrixProduct);
}

}  // namespace

Graph FuseTransformers(Graph graph, bool all) {
  if (!MayHaveAttention(graph)) return graph;
  std::optional<ShapeMatcher> match;
  try {
    match.emplace(graph);
  } catch (const Error&) {
    return graph;  // No input fits it, and a run says why.
  }
  const std::vector<bool> is_cached = FindCachedAttention(graph);
  SharedExtents extents(*match);
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    if (graph.nodes[id].op == nullptr || graph.nodes[id].num_outputs != 1) return std::nullopt;
    std::optional<Edge> joined = JoinAttention(*match, is_cached, all, rewriter, id);
    if (all && !joined) joined = JoinRotation(*match, rewriter, id);
    if (all && !joined) joined = JoinRmsNorm(*match, rewriter, id);
    if (all && !joined) joined = extents.StandIn(rewriter, id);
    if (!joined) return std::nullopt;
    return std::vector{*joined};
  });
}

}  // namespace requant
