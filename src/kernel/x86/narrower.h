#pragma once

#ifdef __x86_64__

#include <immintrin.h>

#include "core/encoding.h"
#include "kernel/x86/avx512.h"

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

/// The same for 64 floats.
class Narrower512 {
 public:
  REQUANT_AVX512 explicit Narrower512(const Encoding& to)
      : highest_(_mm512_set1_ps(static_cast<float>(to.highest - to.zero_point))),
        lowest_(_mm512_set1_epi16(static_cast<int16_t>(to.lowest - to.zero_point))),
        lowest_code_(_mm512_set1_epi8(static_cast<char>(to.lowest))) {}

  REQUANT_AVX512 __m512i Codes(const __m512* steps) const {
    return _mm512_permutexvar_epi32(TransposedQuarters(), PackedCodes(steps));
  }

  /// Quarter q of the result has quarter q of each vector.
  REQUANT_AVX512 __m512i PackedCodes(const __m512* steps) const {
    const __m512i first = _mm512_packs_epi32(Rounded(steps[0]), Rounded(steps[1]));
    const __m512i second = _mm512_packs_epi32(Rounded(steps[2]), Rounded(steps[3]));
    const __m512i above_lowest =
        _mm512_packus_epi16(_mm512_subs_epi16(first, lowest_), _mm512_subs_epi16(second, lowest_));
    return _mm512_add_epi8(above_lowest, lowest_code_);
  }

 private:
  REQUANT_AVX512 __m512i Rounded(__m512 steps) const {
    return _mm512_cvtps_epi32(_mm512_min_ps(steps, highest_));
  }

  __m512 highest_;
  __m512i lowest_;
  __m512i lowest_code_;
};

}  // namespace requant::kernel::x86

#endif
