#pragma once

// The arithmetic of softmax, which every instruction set follows to the bit. For each line:
//
//   power = 2^((x - the largest x) * gain)
//   result = power * (1 / the sum of the powers)
//
// The sum has one order. The line is cut into runs of kRunLength. In a run, element i goes to
// partial sum i % kPartials, and the partial sums are folded in halves. The runs' sums are added in
// order, and then the last length % kPartials elements one by one.

#include <array>
#include <cstdint>

#include "kernel/reduction/lines.h"

namespace requant::kernel {

/// The first `cols` of the `lines.inner` lines that lie side by side. `out` may be `in`.
struct SoftmaxBlock {
  Lines lines;
  int64_t cols = 0;
  float gain = 0;  ///< log2(e) / temperature
  const float* in = nullptr;
  float* out = nullptr;
};

namespace softmax {

constexpr int64_t kPartials = 8;
constexpr int64_t kRunLength = 512;

inline float Fold(const std::array<float, kPartials>& p) {
  return ((p[0] + p[4]) + (p[2] + p[6])) + ((p[1] + p[5]) + (p[3] + p[7]));
}

/// Adding this rounds to an integer n, and leaves the exponent field of 2^n in the lowest bits.
constexpr float kRounder = 0x1.8p23F + 127;
/// Smaller powers count as 0.
constexpr float kLeastExponent = -125;
/// The coefficients of f to f^5 in 2^f - 1, fitted for |f| <= 1/2. The relative error is 1e-7.
constexpr std::array<float, 5> kSeries{0.693146978F, 0.240222421F, 0.0555073372F, 0.0096715133F,
                                       0.00132647395F};

}  // namespace softmax

// On the calling thread.
namespace reference {
void Softmax(const SoftmaxBlock& block);
}
namespace simd {
void Softmax(const SoftmaxBlock& block);
}

}  // namespace requant::kernel
