#pragma once

#include "kernel/reduction/reduce.h"
#include "operator/tensor/moves.h"

namespace requant {

/// What a reducing node does, in whichever spelling.
struct Reducing {
  kernel::Reduction reduction;
  /// Nothing means all. If the node has a second input, that lists them instead.
  std::optional<Shape> axes;
  bool keepdims = false;
  bool exclude = false;
  /// MXNet's older operators give [1] where no axis is left.
  bool at_least_one_axis = false;
  /// For a second input: an empty list means no axis, and not all.
  bool empty_means_none = false;
  int correction = 0;

  void TakeAxesFrom(const Tensor& second_input);
  kernel::AxisSet AxesOf(const Shape& data) const;
};

using ReducingRule = std::function<Reducing(const Node&)>;

/// For Op::family. The result has the data's type, unless FInferType is set afterwards.
std::function<void(Op&)> Reduces(const ReducingRule& describe);

}  // namespace requant
