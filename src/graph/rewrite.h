#pragma once

// The walk that passes share: each is a local rule, handed to Rewrite.

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/edge_map.h"
#include "requant/plugin/graph.h"

namespace requant {

/// Who reads each tensor of a graph.
class Readers {
 public:
  explicit Readers(const Graph& graph);

  /// The reading nodes, each as often as it reads the tensor.
  const std::vector<int>& of(Edge edge) const { return uses_[edge].nodes; }
  bool IsOutput(Edge edge) const { return uses_[edge].is_output; }
  /// The node that reads the tensor, if that is its only use.
  std::optional<int> Sole(Edge edge) const;

 private:
  struct Uses {
    std::vector<int> nodes;
    bool is_output = false;
  };
  EdgeMap<Uses> uses_;
};

/// A new graph in the making, and what has become of the old one's tensors so far.
class Rewriter : public GraphBuilder {
 public:
  /// Edges of the new graph, one for each output of an old node. Nothing keeps the node as it is.
  using Replacement = std::optional<std::vector<Edge>>;

  explicit Rewriter(const Graph& old_graph) : new_edges_(old_graph) {}

  Edge Map(Edge old_edge) const { return new_edges_[old_edge]; }
  std::vector<Edge> Map(const std::vector<Edge>& old_edges) const {
    return new_edges_.Gather(old_edges);
  }
  /// Adds a node, and returns all its outputs.
  std::vector<Edge> AddAll(Node node);

 private:
  friend Graph Rewrite(const Graph&, const std::function<Replacement(Rewriter&, int)>&);

  /// Notes which of the nodes from `first` on, if any, takes over the name of an old operator.
  void NoteHeir(const Node& old_node, int first);
  /// A name that a rule made up for an earlier node must not displace one that users know.
  void YieldToHeirs();

  EdgeMap<Edge> new_edges_;
  std::unordered_map<std::string, int> heirs_;
};

/// Calls `rule(rewriter, id)` for each node in order, and drops what is then unused. Inputs and
/// outputs keep their names.
Graph Rewrite(const Graph& graph, const std::function<Rewriter::Replacement(Rewriter&, int)>& rule);

}  // namespace requant
