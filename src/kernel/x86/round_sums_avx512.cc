#ifdef __x86_64__

#include <array>

#include "kernel/x86/sum_rounder.h"

namespace requant::kernel::x86 {
namespace {

/// Takes the rows from `row` on, kRows at a time.
template <Residual kResidual, int kVectors, int kRows = 4 / kVectors>
REQUANT_AVX512 void RoundStrip(const Combination& block, int64_t col, int64_t row) {
  const SumRounder<kResidual, kVectors> rounder(block, col);
  // Stores of bytes may alias anything but locals.
  const int32_t* const first = static_cast<const int32_t*>(block.a.data) + col;
  const int64_t stride = block.a.row_stride;
  const int64_t rows = block.rows;
  for (; row + kRows <= rows; row += kRows) {
    __m512i sums[kRows * kVectors];
#pragma GCC unroll 4
    for (int i = 0; i < kRows * kVectors; ++i) {
      sums[i] = _mm512_maskz_loadu_epi32(
          rounder.mask(i % kVectors),
          first + (row + i / kVectors) * stride + i % kVectors * kIntLanes);
    }
    rounder.template Round<kRows>(sums, row);
  }
  if constexpr (kRows > 1) {
    if (row < rows) RoundStrip<kResidual, kVectors, 1>(block, col, row);
  }
}

template <Residual kResidual>
void RoundBlock(const Combination& block) {
  for (int64_t col = 0; col < block.cols; col += 4 * kIntLanes) {
    const int64_t rest = block.cols - col;
    if (rest > 2 * kIntLanes) {
      RoundStrip<kResidual, 4>(block, col, 0);
    } else if (rest > kIntLanes) {
      RoundStrip<kResidual, 2>(block, col, 0);
    } else {
      RoundStrip<kResidual, 1>(block, col, 0);
    }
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
