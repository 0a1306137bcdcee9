#pragma once

// What the x86 micro-kernels share.

#include <cstdint>

#include "kernel/matmul/micro_kernel.h"
#include "kernel/x86/convolutions.h"

namespace requant::kernel::x86 {

/// Fetches the panels that follow, evenly over all tiles of these. Without it the first tile would
/// wait for memory, and the others leave the memory idle.
class NextPanels {
 public:
  /// Each tile is to call Fetch `fetches` times in `steps` steps.
  NextPanels(const PanelProduct& product, int64_t tile_rows, int64_t tile_panels, int64_t fetches,
             int64_t steps)
      : address_(reinterpret_cast<uintptr_t>(product.panel +
                                             tile_panels * product.steps * kPanelLineBytes)),
        stride_(CeilDiv(static_cast<uint32_t>(tile_panels * kPanelLineBytes * steps / fetches),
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

}  // namespace requant::kernel::x86
