#pragma once

#include <memory>

#include "kernel/conv/integer_conv.h"

namespace requant::kernel::simd {

/// For any CPU, and one input and one output channel a group. It also takes int16.
std::unique_ptr<IntegerConv> PackDepthwise(const Filter& filter);

}  // namespace requant::kernel::simd
