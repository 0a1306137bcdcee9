#include "graph/rewrite.h"

#include <utility>

#include "requant/interrupt.h"
#include "requant/plugin/op.h"
#include "requant/plugin/op_attrs.h"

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

void Rewriter::NoteHeir(const Node& old_node, int first) {
  if (old_node.op == nullptr) return;
  const auto is_layer = [](const Node& node) { return AttrOf<FWeights>(node) != nullptr; };
  for (int id = first; id < graph_.size(); ++id) {
    const Node& node = graph_.nodes[id];
    // The conversion of an input may happen to have its reader's name.
    const bool converts = node.op != old_node.op && node.num_outputs == 3 &&
                          (IsQuantizer(node) || node.Is("_contrib_requantize"));
    if (node.name == old_node.name && !converts && (is_layer(node) || !is_layer(old_node))) {
      heirs_.emplace(node.name, id);
    }
  }
}

void Rewriter::YieldToHeirs() {
  for (int id = 0; id < graph_.size(); ++id) {
    Node& node = graph_.nodes[id];
    const auto heir = node.op != nullptr ? heirs_.find(node.name) : heirs_.end();
    if (heir == heirs_.end() || heir->second <= id) continue;
    while (heirs_.count(node.name) > 0) node.name += '_';
  }
}

Graph Rewrite(const Graph& graph,
              const std::function<Rewriter::Replacement(Rewriter&, int)>& rule) {
  Rewriter rewriter(graph);
  for (int id = 0; id < graph.size(); ++id) {
    InterruptScope::Check();
    const int first = rewriter.graph_.size();
    Rewriter::Replacement edges = rule(rewriter, id);
    if (!edges) {
      Node copy = graph.nodes[id];
      copy.inputs = rewriter.Map(copy.inputs);
      edges = rewriter.AddAll(std::move(copy));
    }
    rewriter.NoteHeir(graph.nodes[id], first);
    for (int index = 0; index < graph.nodes[id].num_outputs; ++index) {
      rewriter.new_edges_[{id, index}] = edges->at(index);
    }
  }
  rewriter.YieldToHeirs();
  std::vector<Output> outputs = graph.outputs;
  for (Output& output : outputs) output.edge = rewriter.Map(output.edge);
  return std::move(rewriter).Finish(std::move(outputs));
}

}  // namespace requant
