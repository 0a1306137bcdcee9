#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "format/file/limits.h"
#include "graph/folding_budget.h"
#include "graph/inference/shape_inference.h"
#include "requant/error.h"
#include "requant/plugin/graph.h"

namespace requant::onnx {

/// What Draft::Compute throws once its budget is spent.
class TooLargeToFold : public Error {
 public:
  using Error::Error;
};

/// As in Metadata::onnx_operators.
using NodesByOperator = std::map<std::string, std::set<std::string>>;

/// A graph in the making, which knows the type of each tensor and can compute the constant ones.
class Draft {
 public:
  /// Gives the node's outputs.
  std::vector<Edge> Add(Node node);

  int size() const { return static_cast<int>(entries_.size()); }
  const Node& node(int id) const { return entries_[id].node; }
  void Rename(int id, const std::string& name) { entries_[id].node.name = name; }
  /// The ONNX operator that a node comes from. SetSource is for those from `first` on without one.
  const std::string& source(int id) const { return entries_[id].source; }
  void SetSource(int first, const std::string& op_type);

  DType dtype(Edge edge) const { return entries_[edge.node].types[edge.index]; }
  bool is_constant(Edge edge) const { return entries_[edge.node].is_constant; }
  /// The elements of a tensor that is constant.
  Tensor Compute(Edge edge);

  /// Counts how often translations are yet to ask for a tensor. Once none will, a parameter that
  /// no node reads is freed: so a weight that is rearranged is not in memory twice.
  void ExpectReads(Edge edge, int64_t change);
  bool HasOneReadLeft(Edge edge) const {
    return entries_[edge.node].reads_to_come == 1 && !entries_[edge.node].has_reader;
  }

  Graph Finish(std::vector<Output> outputs, NodesByOperator& sources) &&;

  FoldingBudget budget;
  TensorCount tensor_count;

 private:
  struct Entry {
    Node node;
    std::vector<DType> types = {};
    bool is_constant = false;
    std::vector<Tensor> values = {};  ///< Those of a constant call, if they are small.
    bool has_reader = false;
    int64_t reads_to_come = 0;
    std::string source = {};
  };
  std::vector<Entry> entries_;
};

/// What inference proves of the tensors of a draft. It goes only as far as it is asked.
class DraftShapes {
 public:
  explicit DraftShapes(const Draft& draft) : draft_(draft) {}

  /// The rank, if inputs of any size give it. A run may bring other extents than are declared.
  std::optional<int> Rank(Edge edge);
  /// The shape for inputs as they are declared, with Shape::kOpen where that leaves an extent open.
  std::optional<Shape> UsualShape(Edge edge);
  /// The rank if it is proved. Or else that of the usual shape, or what the file says, which is
  /// then noted for a run to check. This is only for translations that have no form for all ranks.
  std::optional<int> AssumeRank(Edge edge);
  void Declare(Edge edge, int rank) { declared_[edge] = rank; }

  std::map<Edge, int> assumed_ranks;

 private:
  std::optional<Shape> Infer(Edge edge, bool opens_inputs);

  const Draft& draft_;
  ShapeInference at_any_size_;
  ShapeInference as_declared_;
  std::map<Edge, int> declared_;
};

}  // namespace requant::onnx
