// AVX2's products whose sums are widened to int32 at every step.

#ifdef __x86_64__

#include <immintrin.h>

#include <algorithm>
#include <array>

#include "kernel/x86/gemm.h"
#include "kernel/x86/short_sums.h"

namespace requant::kernel::x86 {
namespace {

constexpr int64_t kTileRows = 5;

enum class Dot {
  kPairs,    ///< Four uint8 by four int8, with vpmaddubsw. Exact only for pair-bounded weights.
  kWidened,  ///< Two int16 by two int16, with vpmaddwd.
};

/// The sums of one row of a tile.
struct RowSums {
  __m256i left;
  __m256i right;
};

/// In assembly, since the order matters: on Zen 3, the compiler's is a tenth slower.
template <Dot kDot>
REQUANT_AVX2 inline void Accumulate(const uint8_t* data, __m256i left, __m256i right,
                                    RowSums& sums) {
  __m256i first;
  __m256i second;
  if constexpr (kDot == Dot::kPairs) {
    asm("vbroadcastss %[data], %[second]\n"
        "vpmaddubsw %[left], %[second], %[first]\n"
        "vpmaddubsw %[right], %[second], %[second]\n"
        "vpmaddwd %[ones], %[first], %[first]\n"
        "vpmaddwd %[ones], %[second], %[second]\n"
        "vpaddd %[first], %0, %0\n"
        "vpaddd %[second], %1, %1"
        : "+x"(sums.left), "+x"(sums.right), [first] "=&x"(first), [second] "=&x"(second)
        : [data] "m"(StepAt(data)), [left] "x"(left), [right] "x"(right),
          [ones] "x"(_mm256_set1_epi16(1)));
  } else {
    asm("vbroadcastss %[data], %[second]\n"
        "vpmaddwd %[left], %[second], %[first]\n"
        "vpmaddwd %[right], %[second], %[second]\n"
        "vpaddd %[first], %0, %0\n"
        "vpaddd %[second], %1, %1"
        : "+x"(sums.left), "+x"(sums.right), [first] "=&x"(first), [second] "=&x"(second)
        : [data] "m"(StepAt(data)), [left] "x"(left), [right] "x"(right));
  }
}

template <Dot kDot, int kRows>
REQUANT_AVX2 void MultiplyTiles(const PanelProduct& product, const TileRun& run,
                                NextPanels& shared) {
  NextPanels next_panel = shared;
  const auto* start = reinterpret_cast<const __m256i*>(product.start);
  const auto* panel = reinterpret_cast<const __m256i*>(product.panel);
  const auto* const end = panel + 2 * product.steps;
  const int64_t stride = product.data_stride;
  const int64_t out_stride = product.sums_stride;
  const uint8_t* tile_data = product.data + run.first_row * stride;
  int32_t* out = product.sums + run.first_row * out_stride;
  for (int64_t tiles = run.count; tiles > 0; --tiles, tile_data += kRows * stride) {
    RowSums sums[kRows];
    for (RowSums& row : sums) row = {_mm256_loadu_si256(start), _mm256_loadu_si256(start + 1)};
    const uint8_t* data = tile_data;
    for (const __m256i* weights = panel; weights != end; weights += 2, data += kStepBytes) {
      next_panel.Fetch();
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) {
        Accumulate<kDot>(data + row * stride, weights[0], weights[1], sums[row]);
      }
    }
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row, out += out_stride) {
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), sums[row].left);
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(out) + 1, sums[row].right);
    }
  }
  shared = next_panel;
}

template <Dot kDot>
constexpr std::array kByHeight{MultiplyTiles<kDot, 1>, MultiplyTiles<kDot, 2>,
                               MultiplyTiles<kDot, 3>, MultiplyTiles<kDot, 4>,
                               MultiplyTiles<kDot, kTileRows>};

/// One row is too little work for a call, and its sums too few to keep the multipliers busy. So it
/// goes through several runs of `length` panels at once, which memory also delivers faster than
/// one.
template <Dot kDot, int kRuns>
REQUANT_AVX2 void MultiplyOneRow(const PanelProduct product, int64_t length) {
  const auto* start = reinterpret_cast<const __m256i*>(product.start);
  const auto* weights = reinterpret_cast<const __m256i*>(product.panel);
  auto* out = reinterpret_cast<__m256i*>(product.sums);
  const int64_t apart = 2 * product.steps * length;
  for (int64_t panel = 0; panel < length; ++panel, start += 2, out += 2) {
    RowSums sums[kRuns];
#pragma GCC unroll 4
    for (int run = 0; run < kRuns; ++run) {
      const __m256i* first = start + 2 * run * length;
      sums[run] = {_mm256_loadu_si256(first), _mm256_loadu_si256(first + 1)};
    }
    for (int64_t step = 0; step < product.steps; ++step, weights += 2) {
      const uint8_t* data = product.data + step * kStepBytes;
#pragma GCC unroll 4
      for (int run = 0; run < kRuns; ++run)
        Accumulate<kDot>(data, weights[run * apart], weights[run * apart + 1], sums[run]);
    }
#pragma GCC unroll 4
    for (int run = 0; run < kRuns; ++run) {
      _mm256_storeu_si256(out + 2 * run * length, sums[run].left);
      _mm256_storeu_si256(out + 2 * run * length + 1, sums[run].right);
    }
  }
}

template <Dot kDot>
void Multiply(const PanelProduct& first, int64_t panels) {
  PanelProduct product = first;
  while (panels > 0) {
    const int64_t count =
        product.rows != 1 || panels == 1 ? 1 : std::max<int64_t>(panels / 4 * 4, 2);
    if (count > 2) {
      MultiplyOneRow<kDot, 4>(product, count / 4);
    } else if (count == 2) {
      MultiplyOneRow<kDot, 2>(product, 1);
    } else {
      NextPanels next_panel(product, kTileRows, 1, 1, 1);
      ForEachTileRun<kTileRows>(product.rows, [&](const TileRun& run) {
        kByHeight<kDot>[run.height - 1](product, run, next_panel);
      });
    }
    product.SkipPanels(count);
    panels -= count;
  }
}

}  // namespace

const MicroKernel kPairs{"avx2 pairs",          Isa::kAvx2,          DType::kUint8,
                         Multiply<Dot::kPairs>, kTileRows,
                         /*tile_panels=*/1,     /*step_multiple=*/1, /*joined_steps=*/1,
                         IsPairBounded,
                         /*is_on_trial=*/false, MakeShortSums};
const MicroKernel kWidened{"avx2 widened", Isa::kAvx2, DType::kInt16, Multiply<Dot::kWidened>,
                           kTileRows};

}  // namespace requant::kernel::x86

#endif
