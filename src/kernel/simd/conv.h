#pragma once

#include <memory>

#include "kernel/integer_conv.h"

namespace requant::kernel::simd {

/// For any CPU that Highway knows, and any weights.
std::unique_ptr<IntegerConv> PackConv(const Filter& filter);

}  // namespace requant::kernel::simd
