#include "kernel/attention/rotary.h"

#include "kernel/vectorized.h"
#include "requant/plugin/parallel.h"

namespace requant::kernel {
namespace {

void RotateRow(const float* x, const float* cos, int64_t cos_step, const float* sin,
               int64_t sin_step, int64_t half, float* __restrict out) {
  const auto rotate = [&](int64_t c, int64_t s) {
    for (int64_t i = 0; i < half; ++i) out[i] = x[i] * cos[i * c] - x[half + i] * sin[i * s];
    for (int64_t i = half; i < 2 * half; ++i) out[i] = x[i] * cos[i * c] + x[i - half] * sin[i * s];
  };
  // Constant steps let the loops vectorize.
  cos_step == 1 && sin_step == 1 ? rotate(1, 1) : rotate(cos_step, sin_step);
}

}  // namespace

void RotateHalves(const HalfRotation& work) {
  const int64_t grain = GrainFor(work.tokens * work.width);
  ParallelFor(work.samples * work.heads, grain, [&](int64_t begin, int64_t end, int) {
    Vectorized([&] {
      for (int64_t index = begin; index < end; ++index) {
        const auto first = [&](const auto& rows) {
          return rows.At(index / work.heads, index % work.heads, 0);
        };
        const float* x = first(work.data);
        const float* cos = first(work.cos);
        const float* sin = first(work.sin);
        float* out = first(work.out);
        for (int64_t token = 0; token < work.tokens; ++token) {
          RotateRow(x + token * work.data.token_step, cos + token * work.cos.token_step,
                    work.cos.element_step, sin + token * work.sin.token_step, work.sin.element_step,
                    work.width / 2, out + token * work.out.token_step);
        }
      }
    });
  });
}

}  // namespace requant::kernel
