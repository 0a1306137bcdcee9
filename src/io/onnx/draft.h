#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/folding_budget.h"
#include "io/limits.h"
#include "requant/error.h"
#include "requant/plugin/graph.h"

namespace requant::onnx {

/// What Draft::Compute throws once its budget is spent.
class TooLargeToFold : public Error {
 public:
  using Error::Error;
};

/// A graph in the making, which knows the type of each tensor and can compute the constant ones.
class Draft {
 public:
  /// Gives the node's outputs.
  std::vector<Edge> Add(Node node);

  int size() const { return static_cast<int>(entries_.size()); }
  const Node& node(int id) const { return entries_[id].node; }
  void Rename(int id, const std::string& name) { entries_[id].node.name = name; }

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

  Graph Finish(std::vector<Output> outputs) &&;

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
  };
  std::vector<Entry> entries_;
};

/// Finds ranks by inferring shapes for a few trial sizes of the inputs' open extents.
class Ranks {
 public:
  explicit Ranks(const Draft& draft);

  /// The rank, if all trials that tell agree on it.
  std::optional<int> Of(Edge edge);
  /// Else what the file says, if no trial tells. Files keep such notes from earlier versions of the
  /// graph, so this is only for translations that have no form for all ranks.
  std::optional<int> OfOrDeclared(Edge edge);
  /// The shape, if all trials that tell agree on it.
  std::optional<Shape> FixedShape(Edge edge);
  void Declare(Edge edge, int rank) { declared_[edge] = rank; }

 private:
  /// The outputs of a node: none if they are unknown, and with data only if it is small.
  using Outputs = std::vector<Tensor>;
  struct Trial {
    int64_t batch;
    int64_t other_extents;
    std::vector<Outputs> nodes = {};
  };

  static Outputs Infer(const Node& node, const Trial& trial);
  /// One for each trial that tells.
  std::vector<Shape> TrialShapes(Edge edge);

  const Draft& draft_;
  std::vector<Trial> trials_;
  std::map<Edge, int> declared_;
};

}  // namespace requant::onnx
