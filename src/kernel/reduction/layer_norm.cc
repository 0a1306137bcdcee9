#include "kernel/reduction/layer_norm.h"

#include <array>
#include <cmath>

#include "kernel/vectorized.h"
#include "requant/plugin/parallel.h"

namespace requant::kernel {
namespace {

template <class Term>
float Mean(const float* row, int64_t count, const Term& term) {
  constexpr int64_t kPartials = 32;
  std::array<float, kPartials> sums{};
  int64_t i = 0;
  for (; i + kPartials <= count; i += kPartials) {
    for (int64_t lane = 0; lane < kPartials; ++lane) sums[lane] += term(row[i + lane]);
  }
  for (int64_t lane = 0; lane < count - i; ++lane) sums[lane] += term(row[i + lane]);
#pragma GCC unroll 5
  for (int64_t half = kPartials / 2; half > 0; half /= 2) {
    for (int64_t lane = 0; lane < half; ++lane) sums[lane] += sums[lane + half];
  }
  return sums[0] / static_cast<float>(count);
}

}  // namespace

void NormalizeRows(int64_t rows, int64_t cols, float epsilon, const float* in, const float* gamma,
                   const float* beta, float* out) {
  ParallelFor(rows, GrainFor(cols), [&](int64_t begin, int64_t end, int) {
    Vectorized([=] {
      for (int64_t row = begin; row < end; ++row) {
        const float* x = in + row * cols;
        float* y = out + row * cols;
        const float mean = Mean(x, cols, [](float value) { return value; });
        const float variance =
            Mean(x, cols, [=](float value) { return (value - mean) * (value - mean); });
        const float gain = 1 / std::sqrt(variance + epsilon);
        for (int64_t col = 0; col < cols; ++col)
          y[col] = (x[col] - mean) * gain * gamma[col] + beta[col];
      }
    });
  });
}

}  // namespace requant::kernel
