#pragma once

// Weights are packed in panels of 16 output channels. One step of a panel is one cache line, with
// four bytes for each channel: four int8 weights, or two widened to int16.
//
//            channel 0     channel 1          channel 15
//   step 0 | k0 k1 k2 k3 | k0 k1 k2 k3 | .. | k0 k1 k2 k3 |
//   step 1 | k4 k5 k6 k7 | k4 k5 k6 k7 | .. | k4 k5 k6 k7 |
//
// Missing channels and the end of the last step are zeros. Data stays in plain rows, of which the
// kernel spreads four bytes over a vector at each step.

#include <cstddef>
#include <cstdint>

#include "kernel/avx2/convolutions.h"

namespace requant::kernel::avx2 {

constexpr int64_t kPanelCols = 16;
constexpr int64_t kStepBytes = 4;
constexpr int64_t kTileRows = 4;

struct PanelProduct {
  const uint8_t* data;
  int64_t data_stride;  ///< In bytes.
  int64_t rows;
  const std::byte* panel;
  int64_t steps;
  const int32_t* start;  ///< One for each column.
  int32_t* sums;
  int64_t sums_stride;
};

/// sums = start + data * panel.
void MultiplyPanel(Dot dot, const PanelProduct& product);

}  // namespace requant::kernel::avx2
