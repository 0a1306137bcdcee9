// Weights in groups on any CPU with vectors of 16 bytes, by products of int16.

#include <cstring>

#include "kernel/grouped/product.h"

namespace requant::kernel::simd {
namespace {
namespace grouped_portable {

#define REQUANT_GROUPED
using Ints = int32_t __attribute__((vector_size(16)));
using Words = uint32_t __attribute__((vector_size(16)));
using Floats = float __attribute__((vector_size(16)));
using Shorts = int16_t __attribute__((vector_size(16)));
using Halves = uint16_t __attribute__((vector_size(16)));

constexpr int kTileRows = 2;
constexpr bool kUnrollsBlock = false;
constexpr int kByteOffset = 128;

Ints LoadHalves(const std::byte* from) {
  uint16_t __attribute__((vector_size(8))) halves;
  std::memcpy(&halves, from, sizeof(halves));
  return __builtin_convertvector(halves, Ints);
}

/// Each int16 gets the sum of two products of signed bytes.
Shorts SumsOfPairs(Ints left, Ints right) {
  const auto odd = [](Ints bytes) { return reinterpret_cast<Shorts>(bytes) >> 8; };
  const auto even = [](Ints bytes) {
    return reinterpret_cast<Shorts>(reinterpret_cast<Halves>(bytes) << 8) >> 8;
  };
  return even(left) * even(right) + odd(left) * odd(right);
}

Ints AddNibbles(Ints partial, Ints codes, Ints data) {
  return reinterpret_cast<Ints>(reinterpret_cast<Shorts>(partial) + SumsOfPairs(codes, data));
}

Ints Complete(Ints partial) {
  return (reinterpret_cast<Ints>(reinterpret_cast<Words>(partial) << 16) >> 16) + (partial >> 16);
}

Ints AddBytes(Ints sums, Ints codes, Ints data) {
  const auto centred = reinterpret_cast<Ints>(reinterpret_cast<Words>(codes) ^ 0x80808080U);
  return sums + Complete(reinterpret_cast<Ints>(SumsOfPairs(centred, data)));
}

#include "kernel/grouped/tile-inl.h"

}  // namespace grouped_portable
}  // namespace

const GroupedKernel kGrouped{"portable", Isa::kPortable, grouped_portable::Multiply};

}  // namespace requant::kernel::simd
