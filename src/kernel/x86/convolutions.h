#pragma once

// Only the functions marked REQUANT_AVX2 are compiled for AVX2, and never a whole file: the linker
// could otherwise pick that file's copy of a shared inline function for CPUs without it.

#include <memory>

#include "kernel/conv/integer_conv.h"
#include "kernel/matmul/panels.h"

#ifdef __x86_64__
#define REQUANT_AVX2 __attribute__((target("avx2")))
#else
#define REQUANT_AVX2  // Portable code includes these headers for their types.
#endif

namespace requant::kernel::x86 {

/// Uses Winograd's method for the shapes where it pays, and a micro-kernel for the others. Null for
/// a layer that does not suit it.
std::unique_ptr<IntegerConv> TryPackWinograd(const Filter& filter, const Window& sliding);

/// For one input and one output channel a group.
std::unique_ptr<IntegerConv> PackDepthwise(const Filter& filter);
std::unique_ptr<IntegerConv> PackInt16Depthwise(const Filter& filter);
/// The same for 3x3 windows over at least 32 channels. Null for any other.
std::unique_ptr<IntegerConv> TryPackDepthwise3x3(const Filter& filter, const Window& sliding);

/// The input as uint8: itself, or else a copy in `room`.
const uint8_t* UnsignedCodes(const ConvInput& input, int64_t count, uint8_t* room,
                             bool always_copies = false);

/// The CombineBlock that most layers end in: int32 sums with a factor for each column,
/// perhaps plus a residual, to 8-bit codes. Returns false for any other block.
bool TryRoundSums(const Combination& block);

/// The kernels read unsigned data. Adding this to an int8 code and to its zero point is exact.
inline int32_t UnsignedOffset(DType dtype) { return dtype == DType::kInt8 ? 128 : 0; }

}  // namespace requant::kernel::x86
