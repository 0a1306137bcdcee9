#pragma once

// Only the functions marked REQUANT_AVX2 are compiled for AVX2, and never a whole file: the linker
// could otherwise pick that file's copy of a shared inline function for CPUs without it.

#include <memory>

#include "kernel/integer_conv.h"

#ifdef __x86_64__
#define REQUANT_AVX2 __attribute__((target("avx2")))
#else
#define REQUANT_AVX2  // Portable code includes these headers for their types.
#endif

namespace requant::kernel::avx2 {

/// How four bytes of data meet four bytes of weights.
enum class Dot {
  kPairs,    ///< Four uint8 by four int8, with vpmaddubsw. Exact only for pair-bounded weights.
  kWidened,  ///< Two int16 by two int16, with vpmaddwd. Always exact, as are those below.
  kVnni256,  ///< Four uint8 by four int8, with vpdpbusd.
  kVnni512,
  kEmulatedVnni256,  ///< The same kernels with that instruction spelled out, to test them on AVX2.
  kEmulatedVnni512,
};

std::unique_ptr<IntegerConv> PackGemmConv(const Filter& filter, Dot dot);

/// With the faster of the two that are exact on any AVX2.
inline std::unique_ptr<IntegerConv> PackDirect(const Filter& filter) {
  return PackGemmConv(filter, IsPairBounded(filter) ? Dot::kPairs : Dot::kWidened);
}

/// Uses Winograd's method for the shapes where it pays, and PackDirect's for the others. Null for a
/// layer that does not suit it.
std::unique_ptr<IntegerConv> TryPackWinograd(const Filter& filter, const Window& sliding);

/// For one input and one output channel a group.
std::unique_ptr<IntegerConv> PackDepthwise(const Filter& filter);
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

/// Where a sum of products with raw codes starts. It may wrap around, and the products undo that.
inline int32_t StartOfSum(int32_t bias, int32_t unsigned_zero_point, int32_t weight_sum) {
  return static_cast<int32_t>(bias - static_cast<uint32_t>(unsigned_zero_point) * weight_sum);
}

}  // namespace requant::kernel::avx2
