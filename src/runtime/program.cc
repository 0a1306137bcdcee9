#include "runtime/program.h"

#include <utility>

#include "graph/node_error.h"
#include "graph/parameter_values.h"
#include "graph/rewrite.h"
#include "graph/subgraphs.h"
#include "graph_pass/passes.h"
#include "graph_pass/recurrent.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op.h"

namespace requant {

Graph Compile(const Graph& graph, bool fuse) {
  Graph simple = SplitRnns(Simplify(graph));
  return fuse ? MergeFunctions(FuseRelu(Fuse(simple))) : simple;
}

Program::Program(Graph compiled) : graph(std::move(compiled)), prepared(graph.size()) {
  NestSubgraphs(graph);  // Its outputs may have been changed in place.
  const Readers readers(graph);
  std::vector<size_t> absorbed_reads(graph.size());
  RequireParameterValues(graph);
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.is_input()) inputs.push_back(id);
    const auto* prepare = AttrOf<FPrepare>(node);
    if (prepare == nullptr) continue;
    std::vector<Tensor> constants;
    constants.reserve(node.inputs.size());
    for (const Edge input : node.inputs) constants.push_back(graph.producer(input).value);
    prepared[id] = AtNode(node, [&] { return (*prepare)(node, constants); });
    for (size_t input = 0; prepared[id] && input < node.inputs.size(); ++input) {
      const Edge edge = node.inputs[input];
      if (prepared[id]->Absorbs(static_cast<int>(input)) && !readers.IsOutput(edge) &&
          ++absorbed_reads[edge.node] == readers.of(edge).size()) {
        Tensor& value = graph.nodes[edge.node].value;
        value = Tensor::View(nullptr, value.dtype(), value.shape());
      }
    }
  }
}

}  // namespace requant
