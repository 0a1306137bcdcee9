#pragma once

#include <cstdint>

namespace requant::kernel {

/// (x - mean) * (1 / sqrt(variance + epsilon)) * gamma + beta for each row, on all threads. Element
/// i goes to partial sum i % 32, and those are folded in halves. `out` may be `in`.
void NormalizeRows(int64_t rows, int64_t cols, float epsilon, const float* in, const float* gamma,
                   const float* beta, float* out);

}  // namespace requant::kernel
