#pragma once

// Products of pair-bounded weights whose sums stay in int16 for a span of steps.
//
// Widening a sum takes the same multiplier as a product does, so widening once a span is up to 1.5
// times as fast. The int16 sums wrap around. lane_bounds.h finds the few rows and spans where that
// might happen, and those are done again in int32. So the data decides the speed, never the result.

#include <cstddef>
#include <cstdint>

#include "kernel/avx2/lane_bounds.h"

namespace requant::kernel::avx2 {

/// For one block of data rows, and any number of panels.
class ShortSums {
 public:
  static size_t BytesFor(int64_t steps);

  ShortSums(const PanelProduct& data_side, std::byte* memory);

  /// Returns false, with nothing done, if too much would have to be done again. The sums' stride is
  /// kBlockCols.
  bool TryMultiply(const PanelProduct& product, const SpanLimits* limits,
                   const int32_t* weight_sums) const;

 private:
  DataNorms norms_;
  std::byte* centre_lanes_;
  uint64_t* risks_;
};

}  // namespace requant::kernel::avx2
