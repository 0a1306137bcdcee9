#pragma once

// Reductions of any type. The elements are taken in row-major order whatever their layout, and
// floats are summed in double.

#include <bitset>
#include <cstddef>
#include <cstdint>

#include "kernel/reduction/lines.h"
#include "requant/tensor.h"

namespace requant::kernel {

/// A NaN wins every maximum and minimum.
enum class Reduction {
  kSum,
  kMean,
  kProduct,
  kMax,
  kMin,
  kAny,
  kAll,
  kSumOfSizes,
  kSumOfSquares,
  kFirstMaxAt,
  kFirstMinAt,
  kLastMaxAt,
  kLastMinAt,
  // These are computed in float, whatever the data.
  kRootOfSquares,
  kLogSumExp,
  kVariance,
  kDeviation,
};

using AxisSet = std::bitset<Shape::kMaxRank>;

/// One reduction of a tensor with this shape, type and layout, to another.
class Reducer {
 public:
  /// `out` has the rank of `in`, and an extent of 1 on `axes`. A variance divides by the count less
  /// `correction`.
  Reducer(Reduction reduction, const Tensor& in, AxisSet axes, const Tensor& out,
          int correction = 0);

  size_t scratch_bytes() const { return gathered_bytes_ + converted_bytes_; }
  void Run(std::byte* scratch) const;

 private:
  Reduction reduction_;
  Tensor in_;
  Tensor out_;
  int correction_;
  bool in_float_;
  Lines lines_;
  /// If the data does not form lines as it lies: where a copy has each axis.
  Shape gathered_strides_;
  size_t gathered_bytes_ = 0;
  size_t converted_bytes_ = 0;
};

}  // namespace requant::kernel
