#include "kernel/matmul/row_product.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "core/memory.h"
#include "kernel/isa.h"
#include "kernel/reduction/layer_norm.h"
#include "kernel/reduction/lines.h"

namespace requant::kernel {
namespace {

std::vector<float> Normal(int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = std::normal_distribution<float>()(random);
  return values;
}

/// Expects the same bits of each instruction set.
template <class Compute>
std::vector<float> OnEachIsa(int64_t count, const Compute& compute) {
  std::vector<float> plain;
  for (const Isa isa : SupportedIsas()) {
    const IsaOverride scope(isa);
    std::vector<float> results(count, NAN);
    compute(results.data());
    if (isa == Isa::kScalar) plain = results;
    EXPECT_EQ(results, plain) << ToString(isa);
  }
  return plain;
}

std::vector<float> Multiply(int64_t m, int64_t n, int64_t k, FloatMatrix a, FloatMatrix b) {
  const RowProduct product(m, n, k);
  return OnEachIsa(m * n, [&](float* c) {
    product.Run(a, b, c, AllocateAligned(product.scratch_bytes()).get());
  });
}

TEST(RowProduct, IsCloseToTheExactProductAtTileEdges) {
  for (const int64_t m : {1, 5, 33}) {
    for (const int64_t n : {1, 16, 17}) {
      for (const int64_t k : {1, 2, 31, 513}) {
        const bool transposed = (m + n + k) % 2 == 0;
        const std::vector<float> a = Normal(m * k, 1);
        const std::vector<float> b = Normal(k * n, 2);
        const std::vector<float> c =
            Multiply(m, n, k, {a.data(), transposed}, {b.data(), transposed});
        for (int64_t i = 0; i < m * n; ++i) {
          double exact = 0;
          for (int64_t t = 0; t < k; ++t) {
            exact += transposed ? double{a[t * m + i / n]} * b[i % n * k + t]
                                : double{a[i / n * k + t]} * b[t * n + i % n];
          }
          ASSERT_NEAR(c[i], exact, 4e-3 * std::sqrt(k)) << m << " " << n << " " << k;
        }
      }
    }
  }
}

TEST(RowProduct, LongSumsOfLargestCodesDoNotWrapAround) {
  const std::vector<float> ones(2000, 1);
  EXPECT_NEAR(Multiply(1, 1, 2000, {ones.data(), false}, {ones.data(), false})[0], 2000, 1e-2);
}

TEST(RowProduct, ATermThatMeetsOnlyZerosEntersNoRange) {
  const std::vector<float> shares{0.25F, 0.75F, 0};
  const std::vector<float> values{1, 2, 1e30F};
  EXPECT_NEAR(Multiply(1, 1, 3, {shares.data(), false}, {values.data(), false})[0], 1.75, 1e-3);
}

TEST(NormalizeRows, GivesTheSameBitsOnEachInstructionSet) {
  for (const int64_t cols : {2, 31, 32, 33, 100}) {
    const std::vector<float> x = Normal(cols, 1);
    const std::vector<float> gamma = Normal(cols, 2);
    const std::vector<float> y = OnEachIsa(cols, [&](float* out) {
      NormalizeRows(1, cols, 0, x.data(), gamma.data(), gamma.data(), out);
    });
    double mean = 0;
    double square = 0;
    for (const double value : x) {
      mean += value / static_cast<double>(cols);
      square += value * value / static_cast<double>(cols);
    }
    for (int64_t i = 0; i < cols; ++i) {
      EXPECT_NEAR(y[i], ((x[i] - mean) / std::sqrt(square - mean * mean) + 1) * gamma[i], 1e-4);
    }
  }
}

TEST(Standardize, GivesTheSameBitsOnEachInstructionSetAndInEitherLayout) {
  for (const int64_t length : {2, 15, 16, 17, 1000}) {
    const std::vector<float> x = Normal(length, 1);
    const std::vector<float> y = OnEachIsa(length, [&](float* out) {
      Standardize({1, length, 1}, 0, x.data(), out);
    });
    double mean = 0;
    double square = 0;
    std::vector<float> pairs;
    for (const double value : x) {
      mean += value / static_cast<double>(length);
      square += value * value / static_cast<double>(length);
      pairs.insert(pairs.end(), 2, static_cast<float>(value));
    }
    Standardize({1, length, 2}, 0, pairs.data(), pairs.data());
    for (int64_t i = 0; i < length; ++i) {
      EXPECT_NEAR(y[i], (x[i] - mean) / std::sqrt(square - mean * mean), 1e-4);
      EXPECT_EQ(pairs[2 * i + 1], y[i]);
    }
  }
}

}  // namespace
}  // namespace requant::kernel
