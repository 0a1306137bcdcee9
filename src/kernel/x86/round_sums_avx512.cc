// As round_sums.cc: four vectors are 64 columns of one row, 32 of two, or 16 of four. Masks leave
// out what lies past the block.

#ifdef __x86_64__

#include <array>

#include "kernel/x86/narrower.h"
#include "kernel/x86/round_sums.h"

namespace requant::kernel::x86 {
namespace {

constexpr int64_t kLanes = 16;

/// The zero point is for bytes alone.
template <Residual kResidual>
REQUANT_AVX512 inline __m512 LoadFloats(const void* data, int64_t index, __mmask16 mask,
                                        __m512i zero_point) {
  if constexpr (kResidual == Residual::kInt32) {
    return _mm512_cvtepi32_ps(
        _mm512_maskz_loadu_epi32(mask, static_cast<const int32_t*>(data) + index));
  }
  const __m128i bytes = _mm_maskz_loadu_epi8(mask, static_cast<const uint8_t*>(data) + index);
  const __m512i codes =
      kResidual == Residual::kUint8 ? _mm512_cvtepu8_epi32(bytes) : _mm512_cvtepi8_epi32(bytes);
  return _mm512_cvtepi32_ps(_mm512_sub_epi32(codes, zero_point));
}

/// Takes up to kVectors * 16 columns, of the rows from `first_row` on in groups of kRows.
template <Residual kResidual, int kVectors, bool kIsWhole, int kRows = 4 / kVectors>
REQUANT_AVX512 void RoundStrip(const Combination& shared_block, int64_t col, int64_t first_row) {
  // Stores of bytes may alias anything but locals.
  const Combination block = shared_block;
  const Narrower512 narrower(block.out.encoding);
  const __m512i zero_point = _mm512_set1_epi32(block.b.zero_point);
  const uint64_t cols = kIsWhole ? ~uint64_t{0} : FirstLanes(block.cols - col);
  __mmask16 masks[kVectors];
  __m512 factors[kVectors];
  __m512 residual_factors[kVectors] = {};
#pragma GCC unroll 4
  for (int i = 0; i < kVectors; ++i) {
    masks[i] = static_cast<__mmask16>(cols >> i * kLanes);
    factors[i] = _mm512_maskz_loadu_ps(masks[i], block.a.factors + col + i * kLanes);
    if (kResidual == Residual::kNone) continue;
    residual_factors[i] = block.b.factor_per_col
                              ? _mm512_maskz_loadu_ps(masks[i], block.b.factors + col + i * kLanes)
                              : _mm512_set1_ps(*block.b.factors);
  }
  for (; first_row + kRows <= block.rows; first_row += kRows) {
    __m512 steps[4] = {};
#pragma GCC unroll 4
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int64_t row = first_row + i / kVectors;
      const int64_t at = col + i % kVectors * kLanes;
      const __mmask16 mask = masks[i % kVectors];
      steps[i] = LoadFloats<Residual::kInt32>(block.a.data, row * block.a.row_stride + at, mask,
                                              zero_point) *
                 factors[i % kVectors];
      if (kResidual == Residual::kNone) continue;
      steps[i] +=
          LoadFloats<kResidual>(block.b.data, row * block.b.row_stride + at, mask, zero_point) *
          residual_factors[i % kVectors];
    }
    const __m512i codes = narrower.Codes(steps);
    const int64_t stride = block.out.row_stride;
    uint8_t* out = static_cast<uint8_t*>(block.out.data) + first_row * stride + col;
    if constexpr (kVectors == 4) {
      _mm512_mask_storeu_epi8(out, cols, codes);
    } else if constexpr (kVectors == 2) {
      const auto mask = static_cast<__mmask32>(cols);
      _mm256_mask_storeu_epi8(out, mask, _mm512_castsi512_si256(codes));
      if (kRows > 1)
        _mm256_mask_storeu_epi8(out + stride, mask, _mm512_extracti32x8_epi32(codes, 1));
    } else {
      _mm_mask_storeu_epi8(out, masks[0], _mm512_castsi512_si128(codes));
      if (kRows == 1) continue;
      _mm_mask_storeu_epi8(out + stride, masks[0], _mm512_extracti32x4_epi32(codes, 1));
      _mm_mask_storeu_epi8(out + 2 * stride, masks[0], _mm512_extracti32x4_epi32(codes, 2));
      _mm_mask_storeu_epi8(out + 3 * stride, masks[0], _mm512_extracti32x4_epi32(codes, 3));
    }
  }
  if constexpr (kRows > 1) {
    if (first_row < block.rows) RoundStrip<kResidual, kVectors, false, 1>(block, col, first_row);
  }
}

template <Residual kResidual>
void RoundBlock(const Combination& block) {
  int64_t col = 0;
  for (; col + 4 * kLanes <= block.cols; col += 4 * kLanes) {
    RoundStrip<kResidual, 4, true>(block, col, 0);
  }
  const int64_t rest = block.cols - col;
  if (rest > 2 * kLanes) {
    RoundStrip<kResidual, 4, false>(block, col, 0);
  } else if (rest > kLanes) {
    RoundStrip<kResidual, 2, false>(block, col, 0);
  } else if (rest > 0) {
    RoundStrip<kResidual, 1, false>(block, col, 0);
  }
}

}  // namespace

void RoundSumsWithAvx512(const Combination& block, Residual residual) {
  constexpr std::array kByResidual{RoundBlock<Residual::kNone>, RoundBlock<Residual::kUint8>,
                                   RoundBlock<Residual::kInt8>, RoundBlock<Residual::kInt32>};
  kByResidual[static_cast<size_t>(residual)](block);
}

}  // namespace requant::kernel::x86

#endif
