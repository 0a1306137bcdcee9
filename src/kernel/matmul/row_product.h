#pragma once

// A product of two float matrices, computed in integers. Each row of a and each column of b is
// rounded to +-2047 steps of its own largest value, and the sums are exact over 512 terms at a
// time.
//
// A row of b that meets only zeros in a does not count towards its columns' largest values. Those
// are the keys that an attention mask hides.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "kernel/onednn/float_conv.h"

namespace requant::kernel {

namespace row_product {

constexpr int64_t kStepsPerSum = 256;  // 512 * 2047^2 < 2^31

inline float ScaleFor(float largest_size) { return std::max(largest_size, 1e-30F) / 2047; }

}  // namespace row_product

class RowProduct {
 public:
  RowProduct(int64_t m, int64_t n, int64_t k);

  size_t scratch_bytes() const { return scratch_bytes_; }
  /// c (m by n) = a (m by k) * b (k by n), on the calling thread.
  void Run(FloatMatrix a, FloatMatrix b, float* c, std::byte* scratch) const;

 private:
  int64_t m_;
  int64_t n_;
  int64_t k_;
  size_t scratch_bytes_;
};

}  // namespace requant::kernel
