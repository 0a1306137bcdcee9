#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <random>
#include <vector>

#include "requant/tensor.h"

namespace requant::test {

/// A list, unless a shape is given.
Tensor Of(DType dtype, const std::vector<double>& values, const std::optional<Shape>& shape = {});
inline Tensor Floats(const std::vector<double>& values, const std::optional<Shape>& shape = {}) {
  return Of(DType::kFloat32, values, shape);
}
inline std::vector<double> Values(const Tensor& tensor) { return tensor.ToVector<double>(); }

/// `count` values evenly spaced from `first` to `last`.
Tensor Evenly(double first, double last, int64_t count);

/// Seeded, so that a failure can be replayed.
class Random {
 public:
  explicit Random(unsigned seed) : engine_(seed) {}

  /// Both ends included.
  int64_t Int(int64_t least, int64_t most) {
    return std::uniform_int_distribution(least, most)(engine_);
  }
  bool Flip() { return Int(0, 1) == 1; }
  float Real(float least, float most) {
    return std::uniform_real_distribution(least, most)(engine_);
  }
  template <class T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Int(0, static_cast<int64_t>(choices.size()) - 1)];
  }

  Tensor Normal(const Shape& shape, float deviation = 1);
  /// Any codes of the type, with its two ends more often than the others.
  Tensor Codes(DType dtype, const Shape& shape);

 private:
  std::mt19937 engine_;
};

/// Compares types, shapes and every bit, and names the first element that differs.
testing::AssertionResult SameBits(const Tensor& actual, const Tensor& expected);

/// The energy of `expected` over that of the difference, in dB.
double Sqnr(const Tensor& actual, const Tensor& expected);

}  // namespace requant::test
