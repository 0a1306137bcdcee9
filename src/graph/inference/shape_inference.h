#pragma once

// The one shape inference. It goes from node to node, and states only what follows from the
// operators' rules for every size of the open extents. The rest stays unknown.

#include <bitset>
#include <optional>
#include <vector>

#include "graph/inference/tensor_facts.h"

namespace requant {

/// How the shape of a subgraph's argument may differ from that of its first value.
struct Variation {
  bool rank = false;
  std::bitset<Shape::kMaxRank> axes;
};

/// Takes a graph's nodes in their order, so it also serves a graph that is still being read.
class ShapeInference {
 public:
  /// Each Shape::kOpen gets a name of its own: nothing makes a caller keep two extents equal.
  /// `value` may lack data.
  void AddVariable(DType dtype, std::optional<Shape> shape, const Tensor& value = {});

  /// A node that surely runs must fit its inputs, or this throws, and it settles the shapes of the
  /// variables among them. Of any other node, a misfit only makes the results impossible.
  void AddCall(const Node& node, bool surely_runs);
  /// AddCall knows of an argument only what its operator ensures. Here the caller answers for more.
  void AddArgument(const Node& node, const Variation& variation);
  /// Stands for a node whose outputs are at hand. They may lack data.
  void AddKnown(const std::vector<Tensor>& outputs);

  int size() const { return static_cast<int>(nodes_.size()); }
  const TensorFacts& operator[](Edge edge) const { return nodes_[edge.node].outputs[edge.index]; }

 private:
  using Facts = std::vector<TensorFacts>;
  struct Entry {
    Facts outputs;
    bool is_variable = false;
  };

  void Append(Entry entry);
  void NameUnknownExtents(std::optional<Shape>& shape);
  Facts ByRule(const Node& node, const Facts& in, bool surely_runs);
  Facts ByOtherOperators(const Node& node, const Facts& in, Facts out);

  std::vector<Entry> nodes_;
  int64_t name_count_ = 0;
};

/// The same inference for inputs without open extents, as binding has them. The outputs have their
/// layouts, and data if it is known by then.
std::vector<Tensor> InferForBinding(const Node& node, const std::vector<Tensor>& inputs);

/// What holds for a tensor that is one of two.
TensorFacts EitherOf(const TensorFacts& a, const TensorFacts& b);

/// With Shape::kOpen for each open extent, as models state their shapes.
std::optional<Shape> WithoutNames(std::optional<Shape> shape);

}  // namespace requant
