#pragma once

// The one wrapper around oneDNN, which computes float convolutions and matrix products.

#include <cmath>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "kernel/conv/window.h"
#include "requant/tensor.h"

namespace requant::kernel {

struct FloatFilter {
  /// (out, in / groups, kernel...), or if transposed (in, out / groups, kernel...).
  Tensor weights;
  Tensor bias;  ///< May have no data.
  int64_t groups = 1;
  bool transposed = false;
};

/// What follows the bias, in this order.
struct FloatEpilogue {
  bool adds_to_output = false;
  float lower = -INFINITY;
  float upper = INFINITY;
};

/// Keeps the weights only in the layouts that oneDNN has asked for. Any thread may use it.
class FloatConv {
 public:
  /// For channels-last data.
  struct Bound {
    std::function<void(const float* in, float* out, std::byte* scratch)> run;
    size_t scratch_bytes = 0;
    std::string name;
  };

  explicit FloatConv(const FloatFilter& filter);
  ~FloatConv();

  /// For a transposed filter, the window's `in` and `out` are still the data's and the result's.
  Bound Bind(const Window& window, const FloatEpilogue& epilogue) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// A row-major matrix, or the transpose of one.
struct FloatMatrix {
  const float* data;
  bool transposed;
};

/// c (m by n) = a (m by k) * b (k by n)
void MultiplyFloats(int64_t m, int64_t n, int64_t k, FloatMatrix a, FloatMatrix b, float* c,
                    bool adds_to_c = false);

}  // namespace requant::kernel
