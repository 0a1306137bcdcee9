#pragma once

#include <cstdint>

namespace requant::kernel {

/// x / root * gamma for each row, where root = sqrt(mean(x * x) + epsilon), on all threads. With
/// `inverts` it is x * (1 / root) * gamma. The mean has the bits of Reducer's. `out` may be `in`.
void NormalizeByRms(int64_t rows, int64_t cols, float epsilon, bool inverts, const float* in,
                    const float* gamma, float* out);

}  // namespace requant::kernel
