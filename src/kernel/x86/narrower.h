#pragma once

#ifdef __x86_64__

#include <immintrin.h>

#include "kernel/x86/convolutions.h"

namespace requant::kernel::x86 {

/// Rounds 32 floats, counted in steps from the zero point, to 8-bit codes. Narrowing four vectors
/// together takes half the instructions.
class Narrower {
 public:
  REQUANT_AVX2 explicit Narrower(const Encoding& to)
      : highest_(_mm256_set1_ps(static_cast<float>(to.highest - to.zero_point))),
        lowest_(_mm256_set1_epi16(static_cast<int16_t>(to.lowest - to.zero_point))),
        lowest_code_(_mm256_set1_epi8(static_cast<char>(to.lowest))) {}

  REQUANT_AVX2 __m256i Codes(const __m256* steps) const {
    const __m256i first = _mm256_packs_epi32(Rounded(steps[0]), Rounded(steps[1]));
    const __m256i second = _mm256_packs_epi32(Rounded(steps[2]), Rounded(steps[3]));
    // Counted from the lowest code, the unsigned narrowing clamps the lower end.
    const __m256i above_lowest =
        _mm256_packus_epi16(_mm256_subs_epi16(first, lowest_), _mm256_subs_epi16(second, lowest_));
    return _mm256_permutevar8x32_epi32(_mm256_add_epi8(above_lowest, lowest_code_),
                                       _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
  }

 private:
  /// What is too low converts to INT32_MIN, so only the upper end needs a clamp beforehand.
  REQUANT_AVX2 __m256i Rounded(__m256 steps) const {
    return _mm256_cvtps_epi32(_mm256_min_ps(steps, highest_));
  }

  __m256 highest_;
  __m256i lowest_;
  __m256i lowest_code_;
};

}  // namespace requant::kernel::x86

#endif
