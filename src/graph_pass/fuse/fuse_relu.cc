#include "graph/rewrite.h"
#include "graph_pass/passes.h"
#include "requant/plugin/op.h"
#include "requant/plugin/op_attrs.h"

namespace requant {

Graph FuseRelu(const Graph& graph) {
  const Readers readers(graph);
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& relu = graph.nodes[id];
    if (!relu.Is("_contrib_quantized_act")) return std::nullopt;
    const int source = relu.inputs[0].node;
    for (int index = 0; index < relu.num_outputs; ++index) {
      const Edge result{source, index};
      if (relu.inputs[index] != result || readers.Sole(result) != id) return std::nullopt;
    }
    const Node& add = graph.nodes[source];
    const std::string* fused = AttrOf<FFusedOp>(add);
    if (fused == nullptr || AttrOf<FWeights>(add) != nullptr) return std::nullopt;
    return rewriter.AddAll(Node::Call(*fused, add.name, add.attrs, rewriter.Map(add.inputs)));
  });
}

}  // namespace requant
