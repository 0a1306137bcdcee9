#pragma once

#include <optional>

#include "kernel/matmul/micro_kernel.h"

namespace requant::bench {

/// The multiply-adds a second of the kernel's instructions with nothing between them, on one core.
/// None for a kernel whose instructions are the compiler's choice.
std::optional<double> MeasureCeiling(const kernel::MicroKernel& micro);

}  // namespace requant::bench
