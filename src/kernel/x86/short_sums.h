#pragma once

// Products of pair-bounded weights whose sums stay in int16 for a span of steps.
//
// Widening a sum takes the same multiplier as a product does, so widening once a span is up to 1.5
// times as fast. The int16 sums wrap around. lane_bounds.h finds the few rows and spans where that
// might happen, and those are done again in int32. So the data decides the speed, never the result.

#include <cstddef>
#include <cstdint>
#include <memory>

#include "kernel/matmul/micro_kernel.h"

namespace requant::kernel::x86 {

std::unique_ptr<Shortcut> MakeShortSums(const std::byte* panels, int64_t count, int64_t steps);

}  // namespace requant::kernel::x86
