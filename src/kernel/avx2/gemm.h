#pragma once

// Weights are packed in panels of 16 output channels. One step of a panel is one cache line, with
// four bytes for each channel: four int8 weights, or two widened to int16.
//
//            channel 0     channel 1          channel 15
//   step 0 | k0 k1 k2 k3 | k0 k1 k2 k3 | .. | k0 k1 k2 k3 |
//   step 1 | k4 k5 k6 k7 | k4 k5 k6 k7 | .. | k4 k5 k6 k7 |
//
// Missing channels and the end of the last step are zeros. Data stays in plain rows, of which the
// kernel spreads four bytes over a vector at each step. A tile is the sums that stay in registers.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "core/memory.h"
#include "kernel/avx2/convolutions.h"

namespace requant::kernel::avx2 {

constexpr int64_t kPanelCols = 16;
constexpr int64_t kStepBytes = 4;
constexpr int64_t kLineBytes = kPanelCols * kStepBytes;

/// A block's sums take half of the first-level cache.
constexpr int64_t kBlockRows = 64;
constexpr int64_t kBlockCols = 64;

/// sums = start + data * panel.
struct PanelProduct {
  const uint8_t* data;
  int64_t data_stride;  ///< In bytes.
  int64_t rows;
  const std::byte* panel;
  int64_t steps;
  const int32_t* start;  ///< One for each column.
  int32_t* sums;
  int64_t sums_stride;

  void SkipPanels(int64_t count) {
    panel += count * steps * kLineBytes;
    start += count * kPanelCols;
    sums += count * kPanelCols;
  }
};

/// The panels follow one another, as do their starts and sums.
void MultiplyPanels(Dot dot, const PanelProduct& product, int64_t panels);
/// Its part for the VNNI kinds.
void MultiplyVnniPanels(Dot dot, const PanelProduct& product, int64_t panels);

/// StartOfSum for each column, and zeros up to a whole panel.
REQUANT_AVX2 inline void StartSums(const int32_t* bias, int32_t unsigned_zero_point,
                                   const int32_t* weight_sums, int64_t cols,
                                   int32_t* __restrict start) {
  if (cols % kPanelCols != 0) std::fill_n(start + cols / kPanelCols * kPanelCols, kPanelCols, 0);
  for (int64_t col = 0; col < cols; ++col) {
    start[col] = StartOfSum(bias[col], unsigned_zero_point, weight_sums[col]);
  }
}

/// `count` tiles of `height` rows each.
struct TileRun {
  int64_t first_row;
  int64_t height;
  int64_t count;
};

/// Cuts rows into the fewest tiles, of nearly equal heights: a low one would wait for its loads.
template <int64_t kMostRows, class Visit>
void ForEachTileRun(int64_t rows, const Visit& visit) {
  const auto tiles = static_cast<uint32_t>(CeilDiv(rows, kMostRows));
  const int64_t height = static_cast<uint32_t>(rows) / tiles;
  const int64_t taller = rows - height * tiles;
  if (taller > 0) visit(TileRun{0, height + 1, taller});
  visit(TileRun{taller * (height + 1), height, tiles - taller});
}

/// Fetches the panel that follows, evenly over all tiles of this one. Without it the first tile
/// would wait for memory, and the others leave the memory idle.
class NextPanel {
 public:
  /// Each tile is to call Fetch once in `steps_per_fetch` steps.
  NextPanel(const PanelProduct& product, int64_t tile_rows, int64_t steps_per_fetch)
      : address_(reinterpret_cast<uintptr_t>(product.panel + product.steps * kLineBytes)),
        stride_(CeilDiv(static_cast<uint32_t>(kLineBytes * steps_per_fetch),
                        static_cast<uint32_t>(CeilDiv(product.rows, tile_rows)))) {}

  void Fetch() {
    __builtin_prefetch(reinterpret_cast<const void*>(address_), 0, 2);
    address_ += stride_;
  }

 private:
  uintptr_t address_;
  uintptr_t stride_;
};

/// Four bytes of a row, as an operand of inline assembly.
inline const auto& StepAt(const uint8_t* data) {
  return *reinterpret_cast<const uint8_t(*)[kStepBytes]>(data);
}

}  // namespace requant::kernel::avx2
