#include "graph/rewrite.h"

#include <utility>

namespace requant {

Readers::Readers(const Graph& graph) : uses_(graph) {
  for (int id = 0; id < graph.size(); ++id) {
    for (const Edge input : graph.nodes[id].inputs) uses_[input].nodes.push_back(id);
  }
  for (const Output& output : graph.outputs) uses_[output.edge].is_output = true;
}

std::optional<int> Readers::Sole(Edge edge) const {
  if (IsOutput(edge) || of(edge).size() != 1) return std::nullopt;
  return of(edge).front();
}

std::vector<Edge> Rewriter::AddAll(Node node) {
  std::vector<Edge> outputs(node.num_outputs);
  Edge next = Add(std::move(node));
  for (Edge& output : outputs) {
    output = next;
    ++next.index;
  }
  return outputs;
}

Graph Rewrite(const Graph& graph,
              const std::function<Rewriter::Replacement(Rewriter&, int)>& rule) {
  Rewriter rewriter(graph);
  for (int id = 0; id < graph.size(); ++id) {
    Rewriter::Replacement edges = rule(rewriter, id);
    if (!edges) {
      Node copy = graph.nodes[id];
      copy.inputs = rewriter.Map(copy.inputs);
      edges = rewriter.AddAll(std::move(copy));
    }
    for (int index = 0; index < graph.nodes[id].num_outputs; ++index) {
      rewriter.new_edges_[{id, index}] = edges->at(index);
    }
  }
  std::vector<Output> outputs = graph.outputs;
  for (Output& output : outputs) output.edge = rewriter.Map(output.edge);
  return std::move(rewriter).Finish(std::move(outputs));
}

}  // namespace requant
