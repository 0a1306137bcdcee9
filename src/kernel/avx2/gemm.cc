#ifdef __x86_64__

#include "kernel/avx2/gemm.h"

#include <immintrin.h>

#include <cstring>

#include "core/memory.h"

namespace requant::kernel::avx2 {
namespace {

/// The sums of one row of a tile.
struct RowSums {
  __m256i left;
  __m256i right;
};

/// Fetches the panel that follows, evenly over all tiles of this one. Without it the first tile
/// would wait for memory, and the others leave the memory idle.
struct Prefetcher {
  uintptr_t address;
  uintptr_t step;
};

template <Dot kDot>
REQUANT_AVX2 inline void Accumulate(__m256i data, __m256i weights, __m256i& sums) {
  const __m256i products =
      kDot == Dot::kPairs
          ? _mm256_madd_epi16(_mm256_maddubs_epi16(data, weights), _mm256_set1_epi16(1))
          : _mm256_madd_epi16(data, weights);
  // Given the intrinsic, GCC adds into another register and moves the sum back at every step.
  asm("vpaddd %1, %0, %0" : "+x"(sums) : "x"(products));
}

template <Dot kDot, int kRows>
REQUANT_AVX2 void MultiplyTile(const PanelProduct& product, int64_t first_row,
                               Prefetcher& next_panel) {
  const auto* start = reinterpret_cast<const __m256i*>(product.start);
  RowSums sums[kRows];
  for (RowSums& row : sums) row = {_mm256_loadu_si256(start), _mm256_loadu_si256(start + 1)};

  const int64_t stride = product.data_stride;
  const uint8_t* data = product.data + first_row * stride;
  const auto* weights = reinterpret_cast<const __m256i*>(product.panel);
  const auto* const end = weights + 2 * product.steps;
#pragma GCC unroll 2
  for (; weights != end; weights += 2, data += kStepBytes) {
    __builtin_prefetch(reinterpret_cast<const void*>(next_panel.address), 0, 2);
    next_panel.address += next_panel.step;
    const __m256i left = _mm256_load_si256(weights);
    const __m256i right = _mm256_load_si256(weights + 1);
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      int32_t four_bytes = 0;
      std::memcpy(&four_bytes, data + row * stride, sizeof(four_bytes));
      const __m256i spread = _mm256_set1_epi32(four_bytes);
      Accumulate<kDot>(spread, left, sums[row].left);
      Accumulate<kDot>(spread, right, sums[row].right);
    }
  }

  int32_t* out = product.sums + first_row * product.sums_stride;
  const int64_t out_stride = product.sums_stride;
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + row * out_stride), sums[row].left);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + row * out_stride) + 1, sums[row].right);
  }
}

/// Whole tiles of kRows, and then the rest in a smaller one.
template <Dot kDot, int kRows>
REQUANT_AVX2 void MultiplyRows(const PanelProduct& product, int64_t row, Prefetcher next_panel) {
  for (; row + kRows <= product.rows; row += kRows) {
    MultiplyTile<kDot, kRows>(product, row, next_panel);
  }
  if constexpr (kRows > 1) {
    if (row < product.rows) MultiplyRows<kDot, kRows - 1>(product, row, next_panel);
  }
}

}  // namespace

void MultiplyPanel(Dot dot, const PanelProduct& product) {
  constexpr uint32_t kLine = kPanelCols * kStepBytes;
  const auto tiles = static_cast<uint32_t>(CeilDiv(product.rows, kTileRows));
  const Prefetcher next_panel{reinterpret_cast<uintptr_t>(product.panel + product.steps * kLine),
                              CeilDiv(kLine, tiles)};
  dot == Dot::kPairs ? MultiplyRows<Dot::kPairs, kTileRows>(product, 0, next_panel)
                     : MultiplyRows<Dot::kWidened, kTileRows>(product, 0, next_panel);
}

}  // namespace requant::kernel::avx2

#endif
