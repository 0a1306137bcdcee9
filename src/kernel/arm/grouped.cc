// Weights in groups with sdot, whose two sides are signed.

#ifdef __aarch64__

#include <arm_neon.h>

#include <cstring>

#include "kernel/grouped/product.h"

namespace requant::kernel::arm {
namespace {
namespace grouped_dot_product {

#define REQUANT_GROUPED __attribute__((target("arch=armv8.2-a+dotprod")))
using Ints = int32_t __attribute__((vector_size(16)));
using Words = uint32_t __attribute__((vector_size(16)));
using Floats = float __attribute__((vector_size(16)));

constexpr int kTileRows = 4;
constexpr bool kUnrollsBlock = false;
constexpr int kByteOffset = 128;

REQUANT_GROUPED inline Ints LoadHalves(const std::byte* from) {
  return reinterpret_cast<Ints>(vmovl_u16(vld1_u16(reinterpret_cast<const uint16_t*>(from))));
}

REQUANT_GROUPED inline Ints AddNibbles(Ints sums, Ints codes, Ints data) {
  return reinterpret_cast<Ints>(vdotq_s32(reinterpret_cast<int32x4_t>(sums),
                                          reinterpret_cast<int8x16_t>(codes),
                                          reinterpret_cast<int8x16_t>(data)));
}
REQUANT_GROUPED inline Ints Complete(Ints sums) { return sums; }

REQUANT_GROUPED inline Ints AddBytes(Ints sums, Ints codes, Ints data) {
  return AddNibbles(sums, reinterpret_cast<Ints>(reinterpret_cast<Words>(codes) ^ 0x80808080U),
                    data);
}

#include "kernel/grouped/tile-inl.h"

}  // namespace grouped_dot_product
}  // namespace

const GroupedKernel kGroupedDotProduct{"dotprod", Isa::kDotProduct, grouped_dot_product::Multiply};

}  // namespace requant::kernel::arm

#endif
