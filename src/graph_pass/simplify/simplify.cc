#include "graph/folding_budget.h"
#include "graph/forward.h"
#include "graph/inference/inference.h"
#include "graph/node_error.h"
#include "graph/rewrite.h"
#include "graph/subgraphs.h"
#include "graph_pass/passes.h"
#include "requant/error.h"
#include "requant/plugin/op.h"
#include "requant/plugin/op_attrs.h"

namespace requant {

Graph DropIdentities(const Graph& graph) {
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    if (KindOf(node) != OpKind::kIdentity) return std::nullopt;
    return rewriter.Map(std::vector(node.inputs.begin(), node.inputs.begin() + node.num_outputs));
  });
}

Graph SpellOut(const Graph& graph) {
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    const auto* spell = AttrOf<FPortableForm>(node);
    if (spell == nullptr || AttrOf<FCompute>(node) != nullptr) return std::nullopt;
    return (*spell)(rewriter, node, rewriter.Map(node.inputs));
  });
}

Graph FoldConstants(const Graph& graph) {
  FoldingBudget budget;
  for (const Node& node : graph.nodes) {
    if (node.is_constant()) budget.CountParameter(node.value);
  }
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    if (node.op == nullptr) return std::nullopt;
    const auto value_of = [&](Edge input) { return rewriter.producer(rewriter.Map(input)).value; };
    if (const auto& pick = ControlFlowOf(node).pick) {
      const Tensor condition = value_of(node.inputs[0]);
      if (!condition.has_data()) return std::nullopt;
      const int picked = AtNode(node, [&] { return pick(node, condition); });
      return rewriter.Map(node.subgraphs[picked].results);
    }
    if (IsControlFlow(node)) return std::nullopt;
    std::vector<Tensor> inputs;
    for (const Edge input : node.inputs) {
      inputs.push_back(value_of(input));
      if (!inputs.back().has_data()) return std::nullopt;
    }
    std::vector<Edge> constants;
    try {
      if (!budget.Take(InferOutputs(node, inputs))) return std::nullopt;  // A run will compute it.
      for (const Tensor& value : Evaluate(node, inputs)) {
        const Edge old_edge{id, static_cast<int>(constants.size())};
        constants.push_back(rewriter.Parameter(graph.TensorName(old_edge), value));
      }
    } catch (const Error&) {
      // A subgraph need only make sense when it runs.
      if (!node.holder) throw;
      return std::nullopt;
    }
    return constants;
  });
}

Graph Simplify(const Graph& graph) {
  return FoldBatchNorm(FoldConstants(SpellOut(DropIdentities(graph))));
}

}  // namespace requant
