#pragma once

// Which nodes of a symbol requant takes over. They form parts, with MXNet's own nodes in between.

#include <map>
#include <string>
#include <vector>

#include "format/symbol/symbol.h"
#include "requant/model.h"

namespace requant::mxnet {

using Arrays = std::map<std::string, Tensor>;

/// A node with this attribute is left to MXNet.
constexpr const char* kStayMark = "__requant_stays__";

struct Partition {
  /// In `part_of`: a variable that is fed, or a node that MXNet runs.
  static constexpr int kOutside = -1;
  /// In `part_of`: what follows from the parameters alone. Each part that needs it has a copy.
  static constexpr int kConstant = -2;

  /// Without the shapes and types that MXNet has noted on its nodes.
  Symbol symbol;
  Arrays parameters;
  /// For each node. A part reads from none with a higher number, not even through MXNet.
  std::vector<int> part_of;
  /// By part, the tensors that are read outside it.
  std::map<int, std::vector<Edge>> results;

  /// All parts side by side, with no edge between them, so that they are calibrated and quantized
  /// as one model. Its outputs are `results`, in order. It has no nodes if there is no part.
  Graph graph;
  /// For each input of `graph`, the tensor of the symbol that feeds it.
  std::map<std::string, Edge> sources;
};

/// The other variables count as inputs.
Partition MakePartition(Symbol symbol, Arrays parameters);

/// What these outputs need, which may not be all inputs.
Graph NeededFor(const Graph& graph, std::vector<Output> outputs);

}  // namespace requant::mxnet
