#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "graph/edge_map.h"
#include "graph/inference/shape_inference.h"
#include "interop/onnx/export/translation.h"

namespace requant::onnx {

/// An ONNX graph in the making. Translators see it only through Translation.
class Exporter {
 public:
  /// Every node must have a translation.
  explicit Exporter(const Graph& source);

  GraphProto Run() &&;

  Value NewName(const std::string& stem);
  /// Small ones are stored once.
  Value Constant(const std::string& stem, const Tensor& value);
  /// Translates nodes. The arguments of a subgraph must have their values already.
  void AddCalls(const std::vector<int>& ids);

  const Graph& graph;
  const EdgeMap<DType> types;
  const ShapeInference facts;
  EdgeMap<Value> values;
  std::vector<NodeProto> nodes;  ///< Of the innermost graph that is being written.

 private:
  void AddCall(int id);
  void NameResults(int id, size_t first_node);
  ValueInfo Describe(const Output& output) const;
  std::vector<std::string> AxisNames(Edge edge) const;

  std::unordered_map<int64_t, std::string> extent_names_;  ///< What the inputs call them.
  std::unordered_map<std::string, int> name_counts_;
  std::unordered_multimap<size_t, size_t> constants_;  ///< Places in `initializers_`, by hash.
  std::vector<NamedTensor> initializers_;
};

/// Removes the nodes and initializers that no output needs.
void DropUnused(GraphProto& graph);

/// A sentence that tells the user to give the shapes of the graph's inputs.
std::string AskForShapes(const Graph& graph);

}  // namespace requant::onnx
