#pragma once

// Weights are packed in panels of 16 output channels. One step of a panel is one cache line, with
// four bytes for each channel: four int8 weights, or two widened to int16.
//
//            channel 0     channel 1          channel 15
//   step 0 | k0 k1 k2 k3 | k0 k1 k2 k3 | .. | k0 k1 k2 k3 |
//   step 1 | k4 k5 k6 k7 | k4 k5 k6 k7 | .. | k4 k5 k6 k7 |
//
// Missing channels and the end of the last step are zeros. Data stays in plain rows, of which a
// kernel spreads four bytes over a vector at each step. A tile is the sums that stay in registers.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "core/memory.h"

namespace requant::kernel {

constexpr int64_t kPanelCols = 16;
constexpr int64_t kStepBytes = 4;
constexpr int64_t kPanelLineBytes = kPanelCols * kStepBytes;

/// The driver's blocks. Their sums take half of the first-level cache.
constexpr int64_t kSumBlockRows = 64;
constexpr int64_t kSumBlockCols = 64;

/// sums = start + data * panel. They may wrap around.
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
    panel += count * steps * kPanelLineBytes;
    start += count * kPanelCols;
    sums += count * kPanelCols;
  }
};

/// Where a sum of products with raw codes starts. It may wrap around, and the products undo that.
inline int32_t StartOfSum(int32_t bias, int32_t zero_point, int32_t weight_sum) {
  return static_cast<int32_t>(bias - static_cast<uint32_t>(zero_point) * weight_sum);
}

/// StartOfSum for each column, and zeros up to a whole panel.
inline void StartSums(const int32_t* bias, int32_t zero_point, const int32_t* weight_sums,
                      int64_t cols, int32_t* __restrict start) {
  if (cols % kPanelCols != 0) std::fill_n(start + cols / kPanelCols * kPanelCols, kPanelCols, 0);
  for (int64_t col = 0; col < cols; ++col) {
    start[col] = StartOfSum(bias[col], zero_point, weight_sums[col]);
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
  // With one call, a kernel that is inlined here is compiled once.
#pragma GCC unroll 1
  for (int64_t extra = taller > 0 ? 1 : 0; extra >= 0; --extra) {
    visit(extra == 1 ? TileRun{0, height + 1, taller}
                     : TileRun{taller * (height + 1), height, tiles - taller});
  }
}

/// For a kernel with one function for each height of its tile, from 1 up, that takes a panel
/// through the tile which starts at a row.
template <class ByHeight>
void MultiplyByTiles(const ByHeight& by_height, PanelProduct product, int64_t panels) {
  for (; panels > 0; --panels, product.SkipPanels(1)) {
    ForEachTileRun<std::tuple_size_v<ByHeight>>(product.rows, [&](const TileRun& run) {
      for (int64_t tile = 0; tile < run.count; ++tile) {
        by_height[run.height - 1](product, run.first_row + tile * run.height);
      }
    });
  }
}

}  // namespace requant::kernel
