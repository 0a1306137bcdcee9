#pragma once

// The one shape inference. It goes from node to node, and states only what follows from the
// operators' rules for every size of the open extents. The rest stays unknown.

#include <optional>
#include <vector>

#include "graph/tensor_facts.h"

namespace requant {

/// Takes a graph's nodes in their order, so it also serves a graph that is still being read.
class ShapeInference {
 public:
  /// Each Shape::kOpen gets a name of its own: nothing makes a caller keep two extents equal.
  /// `value` may lack data.
  void AddVariable(DType dtype, std::optional<Shape> shape, const Tensor& value = {});

  /// A node that surely runs must fit its inputs, or this throws, and it settles the shapes of the
  /// variables among them. Of any other node, a misfit only makes the results impossible.
  void AddCall(const Node& node, bool surely_runs);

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

/// With Shape::kOpen for each open extent, as models state their shapes.
std::optional<Shape> WithoutNames(std::optional<Shape> shape);

}  // namespace requant
