#include "graph/forward.h"
#include "graph/rewrite.h"
#include "graph_pass/passes.h"
#include "requant/plugin/op.h"

namespace requant {

Graph DropIdentities(const Graph& graph) {
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    if (!Holds<FIsIdentity>(node)) return std::nullopt;
    return std::vector{rewriter.Map(node.inputs[0])};
  });
}

Graph FoldConstants(const Graph& graph) {
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    if (node.op == nullptr) return std::nullopt;
    std::vector<Tensor> inputs;
    for (const Edge input : rewriter.Map(node.inputs)) {
      if (!rewriter.producer(input).is_constant()) return std::nullopt;
      inputs.push_back(rewriter.producer(input).value);
    }
    std::vector<Edge> constants;
    for (const Tensor& value : Evaluate(node, inputs)) {
      const Edge old_edge{id, static_cast<int>(constants.size())};
      constants.push_back(rewriter.Parameter(graph.TensorName(old_edge), value));
    }
    return constants;
  });
}

Graph Simplify(const Graph& graph) { return FoldBatchNorm(FoldConstants(DropIdentities(graph))); }

}  // namespace requant
