#pragma once

// Adds a real number to codes that have a zero point. docs/eager.md gives the rule.

#include "core/encoding.h"

namespace requant::kernel {

class ScalarSum {
 public:
  /// Throws if the scalar is not finite, or if no float32 scale holds the sum.
  ScalarSum(const Encoding& in, double scalar);

  /// The input's with another zero point, and with a larger scale if that is not enough.
  const Encoding& encoding() const { return out_; }

  /// On all threads, for tensors of one type and shape. `out` may be `in`.
  void Apply(const Tensor& in, bool relu, const Tensor& out) const;

 private:
  Encoding in_;
  Encoding out_;
  double moved_zero_point_;  // The sum is in_.scale * (q - this). It may lie far beyond the codes.
};

}  // namespace requant::kernel
