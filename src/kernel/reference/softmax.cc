#include "kernel/elementwise/math.h"
#include "kernel/reduction/softmax_block.h"

namespace requant::kernel::reference {
namespace {

using namespace softmax;

/// For an exponent of at most 0.
float PowerOfTwo(float exponent) {
  if (exponent < kLeastExponent) return 0;
  const float rounded = exponent + kRounder;
  const float f = exponent - (rounded - kRounder);
  const float square = f * f;
  const float higher = (kSeries[1] + kSeries[2] * f) + square * (kSeries[3] + kSeries[4] * f);
  const auto whole_power = detail::BitCast<float>(detail::BitCast<uint32_t>(rounded) << 23);
  return (1 + (kSeries[0] * f + square * higher)) * whole_power;
}

float Sum(const float* line, int64_t length, int64_t stride) {
  const int64_t whole = length - length % kPartials;
  float sum = 0;
  for (int64_t start = 0; start < whole; start += kRunLength) {
    std::array<float, kPartials> partials{};
    for (int64_t i = start; i < std::min(whole, start + kRunLength); ++i) {
      partials[i % kPartials] += line[i * stride];
    }
    sum += Fold(partials);
  }
  for (int64_t i = whole; i < length; ++i) sum += line[i * stride];
  return sum;
}

void SoftmaxLine(const float* in, int64_t length, int64_t stride, float gain, float* out) {
  const int64_t end = length * stride;
  float most = -INFINITY;
  for (int64_t i = 0; i < end; i += stride) most = std::max(most, in[i]);
  for (int64_t i = 0; i < end; i += stride) out[i] = PowerOfTwo((in[i] - most) * gain);
  const float inverse = 1 / Sum(out, length, stride);
  for (int64_t i = 0; i < end; i += stride) out[i] *= inverse;
}

}  // namespace

void Softmax(const SoftmaxBlock& block) {
  const Lines& lines = block.lines;
  for (int64_t outer = 0; outer < lines.outer; ++outer) {
    for (int64_t col = 0; col < block.cols; ++col) {
      const int64_t first = outer * lines.length * lines.inner + col;
      SoftmaxLine(block.in + first, lines.length, lines.inner, block.gain, block.out + first);
    }
  }
}

}  // namespace requant::kernel::reference
