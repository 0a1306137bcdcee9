// The arithmetic of CombineBlock, a strip of columns at a time, so that their factors stay in
// registers. Four vectors are narrowed together: 32 columns of one row, 16 of two, or 8 of four.

#ifdef __x86_64__

#include "kernel/x86/round_sums.h"

#include <immintrin.h>

#include <algorithm>
#include <array>

#include "kernel/isa.h"
#include "kernel/x86/narrower.h"

namespace requant::kernel::x86 {
namespace {

constexpr int64_t kLanes = 8;

/// The zero point is for bytes alone.
template <Residual kResidual>
REQUANT_AVX2 inline __m256 LoadFloats(const void* data, int64_t index, __m256i zero_point) {
  if constexpr (kResidual == Residual::kInt32) {
    return _mm256_cvtepi32_ps(_mm256_loadu_si256(
        reinterpret_cast<const __m256i*>(static_cast<const int*>(data) + index)));
  }
  const __m128i bytes = _mm_loadu_si64(static_cast<const uint8_t*>(data) + index);
  const __m256i codes =
      kResidual == Residual::kUint8 ? _mm256_cvtepu8_epi32(bytes) : _mm256_cvtepi8_epi32(bytes);
  return _mm256_cvtepi32_ps(_mm256_sub_epi32(codes, zero_point));
}

/// Takes kVectors * 8 columns of at least 4 / kVectors rows.
template <Residual kResidual, int kVectors>
REQUANT_AVX2 void RoundStrip(const Combination& shared_block, int64_t col) {
  // Stores of bytes may alias anything but locals.
  const Combination block = shared_block;
  constexpr int64_t kRows = 4 / kVectors;
  const Narrower narrower(block.out.encoding);
  const __m256i zero_point = _mm256_set1_epi32(block.b.zero_point);
  __m256 factors[kVectors];
  __m256 residual_factors[kVectors] = {};
  for (int i = 0; i < kVectors; ++i) {
    factors[i] = _mm256_loadu_ps(block.a.factors + col + i * kLanes);
    if (kResidual == Residual::kNone) continue;
    residual_factors[i] = block.b.factor_per_col
                              ? _mm256_loadu_ps(block.b.factors + col + i * kLanes)
                              : _mm256_set1_ps(*block.b.factors);
  }
  for (int64_t next_row = 0; next_row < block.rows; next_row += kRows) {
    const int64_t first_row = kRows > 1 ? std::min(next_row, block.rows - kRows) : next_row;
    __m256 steps[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      const int64_t row = first_row + i / kVectors;
      const int64_t at = col + i % kVectors * kLanes;
      steps[i] =
          LoadFloats<Residual::kInt32>(block.a.data, row * block.a.row_stride + at, zero_point) *
          factors[i % kVectors];
      if (kResidual == Residual::kNone) continue;
      steps[i] += LoadFloats<kResidual>(block.b.data, row * block.b.row_stride + at, zero_point) *
                  residual_factors[i % kVectors];
    }
    const __m256i codes = narrower.Codes(steps);
    const int64_t stride = block.out.row_stride;
    uint8_t* out = static_cast<uint8_t*>(block.out.data) + first_row * stride + col;
    const __m128i low = _mm256_castsi256_si128(codes);
    if constexpr (kVectors == 4) {
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), codes);
    } else if constexpr (kVectors == 2) {
      _mm256_storeu2_m128i(reinterpret_cast<__m128i*>(out + stride),
                           reinterpret_cast<__m128i*>(out), codes);
    } else {
      const __m128i high = _mm256_extracti128_si256(codes, 1);
      _mm_storeu_si64(out, low);
      _mm_storeu_si64(out + stride, _mm_unpackhi_epi64(low, low));
      _mm_storeu_si64(out + 2 * stride, high);
      _mm_storeu_si64(out + 3 * stride, _mm_unpackhi_epi64(high, high));
    }
  }
}

/// The last rows and columns overlap those before them.
template <Residual kResidual>
void RoundBlock(const Combination& block) {
  int64_t col = 0;
  for (; col + 4 * kLanes <= block.cols; col += 4 * kLanes) RoundStrip<kResidual, 4>(block, col);
  if (col + 2 * kLanes <= block.cols) {
    RoundStrip<kResidual, 2>(block, col);
    col += 2 * kLanes;
  }
  for (; col < block.cols; col += kLanes) {
    RoundStrip<kResidual, 1>(block, std::min(col, block.cols - kLanes));
  }
}

}  // namespace

std::optional<Residual> ResidualIfRounding(const Combination& block) {
  const bool are_sums = block.a.dtype == DType::kInt32 && block.a.zero_point == 0 &&
                        block.a.factor_per_col && block.a.factor_row_stride == 0;
  const bool scales_or_adds = block.formula == Formula::kScale ||
                              (block.formula == Formula::kAdd && block.b.factor_row_stride == 0);
  if (!are_sums || !scales_or_adds || SizeOf(block.out.dtype) != 1) return std::nullopt;
  if (block.formula == Formula::kScale) return Residual::kNone;
  if (block.b.dtype == DType::kUint8) return Residual::kUint8;
  if (block.b.dtype == DType::kInt8) return Residual::kInt8;
  if (block.b.dtype == DType::kInt32 && block.b.zero_point == 0) return Residual::kInt32;
  return std::nullopt;
}

bool TryRoundSums(const Combination& block) {
  const std::optional<Residual> residual = ResidualIfRounding(block);
  if (!residual) return false;
  if (Includes(ActiveIsa(), Isa::kAvx512Vnni)) {
    RoundSumsWithAvx512(block, *residual);
    return true;
  }
  const bool overlaps = block.cols % (4 * kLanes) != 0;
  if (block.cols < kLanes || (overlaps && (block.rows < 4 || block.b.data == block.out.data))) {
    return false;
  }
  constexpr std::array kByResidual{RoundBlock<Residual::kNone>, RoundBlock<Residual::kUint8>,
                                   RoundBlock<Residual::kInt8>, RoundBlock<Residual::kInt32>};
  kByResidual[static_cast<size_t>(*residual)](block);
  return true;
}

}  // namespace requant::kernel::x86

#endif
