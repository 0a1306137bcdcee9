#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "interop/onnx/import/draft.h"
#include "interop/onnx/import/node_import.h"

namespace requant::onnx {

/// The node's own name, or else that of its first output.
std::string NodeName(const NodeProto& node);

/// Walks an ONNX graph, and keeps track of what its names stand for.
class GraphImport {
 public:
  explicit GraphImport(std::map<std::string, int64_t> opsets) : opsets_(std::move(opsets)) {}

  /// Throws for missing operators, naming all of them. `drops_unread_inputs` is for a cut graph.
  Graph Import(GraphProto graph, bool drops_unread_inputs, NodesByOperator& sources) &&;

  std::vector<Value> AddSubgraph(const GraphProto& graph, const std::vector<Value>& inputs);
  bool in_subgraph() const { return scopes_.size() > 1; }
  bool IsRead(const std::string& name) const { return reads_.count(name) != 0; }
  int64_t opset(const std::string& domain) const;

  Draft draft;
  DraftShapes shapes{draft};
  std::map<Edge, Edge> transposes;

 private:
  /// Counts the reads of each name and the weights, and collects the operators without a
  /// translation.
  void Survey(const GraphProto& graph, std::set<std::string>& missing);
  std::vector<Value> AddNodes(const GraphProto& graph);
  void AddNode(const NodeProto& proto);
  /// An Add of a constant for each channel becomes the bias of the layer that feeds only it.
  std::optional<Edge> AddAsBias(Edge sums, Edge addend);
  void NameNodes(const NodeProto& proto, int first, const NodeImport& node);
  /// Makes the node's outputs depend on the ranks that its translation has assumed.
  void CheckAssumedRanks(NodeImport& node);
  void Bind(const std::string& name, const Value& value);
  const Value& Find(const std::string& name) const;
  void ExpectReads(const Value& value, int64_t change);

  std::map<std::string, int64_t> opsets_;
  std::vector<std::unordered_map<std::string, Value>> scopes_{1};
  std::unordered_map<std::string, int64_t> reads_;
  std::unordered_map<std::string, int> declared_ranks_;
};

}  // namespace requant::onnx
