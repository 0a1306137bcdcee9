#pragma once

#ifdef __x86_64__

#include <type_traits>

#include "kernel/x86/narrower.h"
#include "kernel/x86/round_sums.h"

namespace requant::kernel::x86 {

/// Rounds sums in AVX-512 registers, for a strip of up to kVectors * 16 of a block's columns. Four
/// vectors are narrowed together: those of one row, of two or of four.
template <Residual kResidual, int kVectors>
class SumRounder {
 public:
  static constexpr int kRowsAtOnce = 4 / kVectors;

  REQUANT_AVX512 SumRounder(const Combination& block, int64_t col)
      : narrower_(block.out.encoding),
        cols_(FirstLanes(block.cols - col)),
        out_(static_cast<uint8_t*>(block.out.data) + col),
        out_stride_(block.out.row_stride) {
    if constexpr (kResidual != Residual::kNone) {
      residual_ = static_cast<const Code*>(block.b.data) + col;
      residual_stride_ = block.b.row_stride;
      zero_point_ = _mm512_set1_epi32(block.b.zero_point);
    }
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      factors_[i] = _mm512_maskz_loadu_ps(mask(i), block.a.factors + col + i * kIntLanes);
      if constexpr (kResidual != Residual::kNone) {
        residual_factors_[i] =
            block.b.factor_per_col
                ? _mm512_maskz_loadu_ps(mask(i), block.b.factors + col + i * kIntLanes)
                : _mm512_set1_ps(*block.b.factors);
      }
    }
  }

  /// Which lanes of a row's vector lie in the block.
  __mmask16 mask(int vector) const { return static_cast<__mmask16>(cols_ >> vector * kIntLanes); }

  void Prefetch(int64_t row) const {
    __builtin_prefetch(out_ + row * out_stride_);
    if constexpr (kResidual != Residual::kNone) {
#pragma GCC unroll 4
      for (int i = 0; i < (kResidual == Residual::kInt32 ? kVectors : 1); ++i) {
        __builtin_prefetch(residual_ + row * residual_stride_ + i * kIntLanes);
      }
    }
  }

  /// `sums` are those of up to kRowsAtOnce rows, one after the other.
  template <int kRows>
  REQUANT_AVX512 void Round(const __m512i* sums, int64_t first_row) const {
    __m512 steps[4] = {};
#pragma GCC unroll 4
    for (int i = 0; i < kRows * kVectors; ++i) {
      steps[i] = _mm512_cvtepi32_ps(sums[i]) * factors_[i % kVectors];
      if constexpr (kResidual != Residual::kNone) {
        steps[i] += _mm512_cvtepi32_ps(ResidualAt(first_row + i / kVectors, i % kVectors)) *
                    residual_factors_[i % kVectors];
      }
    }
    const __m512i codes = narrower_.Codes(steps);
    uint8_t* out = out_ + first_row * out_stride_;
    if constexpr (kVectors == 4) {
      _mm512_mask_storeu_epi8(out, cols_, codes);
    } else if constexpr (kVectors == 2) {
      const auto cols = static_cast<__mmask32>(cols_);
      _mm256_mask_storeu_epi8(out, cols, _mm512_castsi512_si256(codes));
      if (kRows > 1) {
        _mm256_mask_storeu_epi8(out + out_stride_, cols, _mm512_extracti32x8_epi32(codes, 1));
      }
    } else {
      const __m128i rows[]{_mm512_castsi512_si128(codes), _mm512_extracti32x4_epi32(codes, 1),
                           _mm512_extracti32x4_epi32(codes, 2),
                           _mm512_extracti32x4_epi32(codes, 3)};
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row) {
        _mm_mask_storeu_epi8(out + row * out_stride_, mask(0), rows[row]);
      }
    }
  }

 private:
  using Code = std::conditional_t<kResidual == Residual::kInt32, int32_t, uint8_t>;

  REQUANT_AVX512 __m512i ResidualAt(int64_t row, int vector) const {
    const Code* codes = residual_ + row * residual_stride_ + vector * kIntLanes;
    if constexpr (kResidual == Residual::kInt32) {
      return _mm512_maskz_loadu_epi32(mask(vector), codes);
    } else {
      const __m128i bytes = _mm_maskz_loadu_epi8(mask(vector), codes);
      return _mm512_sub_epi32(
          kResidual == Residual::kUint8 ? _mm512_cvtepu8_epi32(bytes) : _mm512_cvtepi8_epi32(bytes),
          zero_point_);
    }
  }

  Narrower512 narrower_;
  __m512 factors_[kVectors];
  __m512 residual_factors_[kVectors];
  __m512i zero_point_;
  uint64_t cols_;
  uint8_t* out_;
  int64_t out_stride_;
  const Code* residual_ = nullptr;
  int64_t residual_stride_ = 0;
};

}  // namespace requant::kernel::x86

#endif
