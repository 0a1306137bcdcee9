#pragma once

#include <memory>
#include <vector>

#include "requant/plugin/graph.h"
#include "requant/plugin/op_attrs.h"

namespace requant {

/// A graph with its weights packed, for inputs of any shapes.
struct Program {
  /// Frees each parameter as soon as all its readers have packed it.
  explicit Program(Graph compiled);

  Graph graph;
  /// For each node. Null where it runs by FCompute.
  std::vector<std::unique_ptr<PreparedOp>> prepared;
  /// The nodes that are the model's inputs.
  std::vector<int> inputs;
  /// The calls that are in no subgraph.
  std::vector<int> calls;
};

/// The passes that a session runs on a model.
Graph Compile(const Graph& graph, bool fuse);

}  // namespace requant
