#pragma once

#include "requant/plugin/op_attrs.h"

namespace requant {

/// Sees a layer's weight as a matrix: a row for each output channel, in the order (tap, input
/// channel of the group). That is the order in which kernels multiply, and weights form pairs.
class WeightMatrix {
 public:
  /// Throws if the shape does not suit the layer.
  WeightMatrix(const Shape& weight, const WeightInfo& info);

  int64_t groups() const { return info_.groups; }
  int64_t rows() const { return info_.groups * group_outputs_; }
  int64_t cols() const { return taps_ * group_inputs_; }
  bool is_transposed() const { return info_.transposed; }
  int64_t taps() const { return taps_; }
  int64_t group_inputs() const { return group_inputs_; }

  /// `rows` has room for the matrix, in the weight's type.
  void ToRows(const Tensor& weight, void* rows) const;
  Tensor ToRows(const Tensor& weight) const;
  Tensor FromRows(const Tensor& rows) const;
  /// A copy of a float weight, with each row multiplied by its factor.
  Tensor WithRowsScaled(const Tensor& weight, std::vector<float> factors) const;

  /// The shape of a range with one value for each row. It broadcasts against the weight, except for
  /// a transposed one with groups, where no shape can.
  Shape RangeShape() const;

 private:
  Shape SplitShape() const { return {info_.groups, group_outputs_, taps_, group_inputs_}; }
  Shape WeightStrides() const;

  Shape shape_;
  WeightInfo info_;
  int64_t group_outputs_;
  int64_t group_inputs_;
  int64_t taps_;
};

}  // namespace requant
