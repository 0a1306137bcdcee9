#pragma once

// Functions of one and of two values, by name. Tensors may have any types. Where none is float, a
// function that kernel/elementwise/integer_functions.h has is exact; all else is computed in float,
// or in double if an operand is.

#include <cstdint>
#include <string>

#include "core/strided.h"
#include "kernel/elementwise/double_functions.h"
#include "kernel/elementwise/integer_functions.h"
#include "requant/tensor.h"

namespace requant::kernel {

/// A function of one value, and the constants that it takes.
class Unary {
 public:
  using Loop = void (*)(const float* in, int64_t count, float alpha, float beta, float* out);

  /// Throws for an unknown name. A binary function's name means f(x, alpha), and with an "r" in
  /// front f(alpha, x).
  explicit Unary(std::string name, float alpha = 0, float beta = 0);

  const std::string& name() const { return name_; }
  float alpha() const { return alpha_; }
  float beta() const { return beta_; }

  /// On the calling thread. `out` may be `in`.
  void Apply(const float* in, int64_t count, float* out) const {
    loop_(in, count, alpha_, beta_, out);
  }
  /// On all threads, for tensors of one layout. For integers and a constant, use Binary.
  void Apply(const Tensor& in, const Tensor& out) const;

 private:
  Loop loop_;
  std::string name_;
  float alpha_;
  float beta_;
};

/// A function of two values.
class Binary {
 public:
  using Loop = void (*)(const BlockLoop::Block&, const float* a, const float* b, float* out);

  /// Throws for an unknown name.
  explicit Binary(const std::string& name);

  /// On the calling thread.
  void Apply(const float* a, const float* b, int64_t count, float* out) const {
    constexpr Placement kRow{0, 0, 1};
    loop_({1, count, {kRow, kRow, kRow}}, a, b, out);
  }
  /// On all threads. Broadcasts, and takes any layouts.
  void Apply(const Tensor& a, const Tensor& b, const Tensor& out) const;

 private:
  Loop loop_;
  IntegerLoop integer_loop_;
  DoubleLoop double_loop_;
};

/// Like Binary::Apply, for the functions that floats lack.
void ApplyToIntegers(IntegerLoop loop, const Tensor& a, const Tensor& b, const Tensor& out);

/// out = in * scale + shift, where both broadcast, in one pass.
void ScaleAndShift(const Tensor& in, const Tensor& scale, const Tensor& shift, const Tensor& out);

}  // namespace requant::kernel
