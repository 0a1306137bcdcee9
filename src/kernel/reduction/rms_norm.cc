#include "kernel/reduction/rms_norm.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernel/vectorized.h"
#include "requant/plugin/parallel.h"

namespace requant::kernel {
namespace {

/// Several rows are summed side by side, so that their sums do not wait for each other.
template <int64_t kRows>
void NormalizeSome(int64_t cols, float epsilon, bool inverts, const float* in, const float* gamma,
                   float* out) {
  std::array<double, kRows> sums{};
  for (int64_t col = 0; col < cols; ++col) {
#pragma GCC unroll 4
    for (int64_t row = 0; row < kRows; ++row) {
      const float square = in[row * cols + col] * in[row * cols + col];
      sums[row] += square;
    }
  }
  for (int64_t row = 0; row < kRows; ++row) {
    const float* x = in + row * cols;
    float* y = out + row * cols;
    const float root =
        std::sqrt(static_cast<float>(sums[row] / static_cast<double>(cols)) + epsilon);
    const float inverse = 1 / root;
    if (inverts) {
      for (int64_t col = 0; col < cols; ++col) y[col] = x[col] * inverse * gamma[col];
    } else {
      for (int64_t col = 0; col < cols; ++col) y[col] = x[col] / root * gamma[col];
    }
  }
}

}  // namespace

void NormalizeByRms(int64_t rows, int64_t cols, float epsilon, bool inverts, const float* in,
                    const float* gamma, float* out) {
  ParallelFor(rows, GrainFor(cols), [&](int64_t begin, int64_t end, int) {
    Vectorized([=] {
      int64_t row = begin;
      for (; row + 4 <= end; row += 4)
        NormalizeSome<4>(cols, epsilon, inverts, in + row * cols, gamma, out + row * cols);
      for (; row < end; ++row)
        NormalizeSome<1>(cols, epsilon, inverts, in + row * cols, gamma, out + row * cols);
    });
  });
}

}  // namespace requant::kernel
