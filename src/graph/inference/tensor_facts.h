#pragma once

#include <optional>
#include <vector>

#include "requant/plugin/op_attrs.h"

namespace requant {

/// What holds for a tensor in every run that succeeds.
struct TensorFacts {
  DType dtype = DType::kFloat32;
  /// Nothing if not even the rank is known. Each open extent has a name.
  std::optional<Shape> shape;
  /// With data if all elements are known.
  Tensor value;
  /// Else with data if some are, as in a shape with an open batch: int64, with open extents for the
  /// others.
  Tensor partial_value;
  /// No run can compute it. A branch that gives it is therefore not taken.
  bool is_impossible = false;

  bool has_closed_shape() const { return shape && !HasOpen(*shape); }
};

/// Whether a tensor is small enough that inference computes it.
bool IsWorthComputing(const Shape& shape);

/// Fills in what can be known of the elements of a node's results, whose types and shapes are set.
void InferElements(const Node& node, const std::vector<TensorFacts>& in,
                   std::vector<TensorFacts>& out);

}  // namespace requant
