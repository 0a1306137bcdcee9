// Products with usmmla, which multiplies eight bytes of two rows by eight weights of two channels.
// So two steps of a channel lie together, and a vector of sums is a square:
//
//   weights | channel 0: k0 .. k7 | channel 1: k0 .. k7 | ..     sums | r0 c0 | r0 c1 | r1 c0 | r1
//   c1 |

#ifdef __aarch64__

#include <arm_neon.h>

#include <algorithm>

#include "kernel/matmul/micro_kernel.h"

namespace requant::kernel::arm {
namespace {

constexpr int kColPairs = kPanelCols / 2;

/// An odd last row is paired with itself.
template <int kRows>
__attribute__((target("arch=armv8.2-a+i8mm"))) void MultiplyTile(const PanelProduct& product,
                                                                 int64_t first_row) {
  constexpr int kRowPairs = (kRows + 1) / 2;
  int32x4_t sums[kRowPairs][kColPairs];
#pragma GCC unroll 16
  for (int i = 0; i < kRowPairs * kColPairs; ++i) {
    const int32x2_t start = vld1_s32(product.start + i % kColPairs * 2);
    sums[i / kColPairs][i % kColPairs] = vcombine_s32(start, start);
  }
  const int64_t stride = product.data_stride;
  const uint8_t* rows = product.data + first_row * stride;
  const auto* line = reinterpret_cast<const int8_t*>(product.panel);
  for (int64_t left = product.steps; left > 0;
       left -= 2, rows += 2 * kStepBytes, line += 2 * kPanelLineBytes) {
    uint8x16_t data[kRowPairs];
#pragma GCC unroll 2
    for (int pair = 0; pair < kRowPairs; ++pair) {
      const int lower = std::min(2 * pair + 1, kRows - 1);
      data[pair] = vcombine_u8(vld1_u8(rows + 2 * pair * stride), vld1_u8(rows + lower * stride));
    }
#pragma GCC unroll 8
    for (int i = 0; i < kColPairs; ++i) {
      const int8x16_t weights = vld1q_s8(line + 16 * i);
#pragma GCC unroll 2
      for (int pair = 0; pair < kRowPairs; ++pair) {
        sums[pair][i] = vusmmlaq_s32(sums[pair][i], data[pair], weights);
      }
    }
  }
  const int64_t out_stride = product.sums_stride;
  int32_t* const out = product.sums + first_row * out_stride;
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kColPairs; ++i) {
    const int row = i / kColPairs;
    const int32x4_t square = sums[row / 2][i % kColPairs];
    vst1_s32(out + row * out_stride + i % kColPairs * 2,
             row % 2 == 0 ? vget_low_s32(square) : vget_high_s32(square));
  }
}

void Multiply(const PanelProduct& product, int64_t panels) {
  for (PanelProduct next = product; panels > 0; --panels, next.SkipPanels(1)) {
    // Whole pairs of rows first, since tiles of equal heights could all be odd.
    int64_t row = 0;
    for (; row + 4 <= next.rows; row += 4) MultiplyTile<4>(next, row);
    constexpr std::array kLow{&MultiplyTile<1>, &MultiplyTile<2>, &MultiplyTile<3>};
    if (row < next.rows) kLow[next.rows - row - 1](next, row);
  }
}

}  // namespace

const MicroKernel kI8mm{"i8mm",
                        Isa::kI8mm,
                        DType::kUint8,
                        Multiply,
                        4,
                        /*tile_panels=*/1,
                        /*step_multiple=*/2,
                        /*joined_steps=*/2};

}  // namespace requant::kernel::arm

#endif
