#pragma once

// What the AVX-512 kernels share.

#ifdef __x86_64__

#include <immintrin.h>

#include <cstdint>

#include "kernel/x86/targets.h"

namespace requant::kernel::x86 {

/// Of 32 bits each.
constexpr int64_t kIntLanes = 16;

/// The mask of the first `count` lanes, for any count.
inline uint64_t FirstLanes(int64_t count) {
  if (count <= 0) return 0;
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

/// Packing and unpacking stay within each quarter of a vector. This order of 32-bit lanes undoes
/// what two rounds of either do.
REQUANT_AVX512 inline __m512i TransposedQuarters() {
  return _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
}

}  // namespace requant::kernel::x86

#endif
