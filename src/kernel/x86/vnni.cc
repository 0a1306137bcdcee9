// Products with vpdpbusd, which adds four products of bytes to an int32 and cannot saturate.

#ifdef __x86_64__

#include <immintrin.h>

#include "kernel/matmul/micro_kernel.h"
#include "kernel/x86/vnni_tile.h"

#define REQUANT_AVX_VNNI __attribute__((target("avx2,avxvnni")))
#define REQUANT_AVX512_VNNI __attribute__((target("avx512f,avx512bw,avx512vnni")))

namespace requant::kernel::x86 {
namespace {

/// A tile has 12 of the 16 registers.
struct Vnni256 {
  using Vector = uint32_t __attribute__((vector_size(32)));
  static constexpr int kTilePanels = 1;

  REQUANT_AVX_VNNI static void Spread(int32_t four_bytes, Vector& spread) {
    spread = reinterpret_cast<Vector>(_mm256_set1_epi32(four_bytes));
  }
  REQUANT_AVX_VNNI static void Add(const Vector& data, const Vector& weights, Vector& sums) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(data), "x"(weights));
  }
};

/// A tile has 24 of the 32 registers.
struct Vnni512 {
  using Vector = uint32_t __attribute__((vector_size(64)));
  static constexpr int kTilePanels = 4;

  REQUANT_AVX512_VNNI static void Spread(int32_t four_bytes, Vector& spread) {
    spread = reinterpret_cast<Vector>(_mm512_set1_epi32(four_bytes));
  }
  REQUANT_AVX512_VNNI static void Add(const Vector& data, const Vector& weights, Vector& sums) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(data), "v"(weights));
  }
};

// Flattening compiles the templates for the instruction set of these two.

REQUANT_AVX_VNNI __attribute__((flatten)) void Multiply256(const PanelProduct& product,
                                                           int64_t panels) {
  MultiplyWithVnni<Vnni256>(product, panels);
}

REQUANT_AVX512_VNNI __attribute__((flatten)) void Multiply512(const PanelProduct& product,
                                                              int64_t panels) {
  MultiplyWithVnni<Vnni512>(product, panels);
}

}  // namespace

const MicroKernel kAvxVnni{"avx_vnni",  Isa::kAvxVnni, DType::kUint8,
                           Multiply256, kVnniRows,     Vnni256::kTilePanels};
const MicroKernel kAvx512Vnni{"avx512_vnni", Isa::kAvx512Vnni, DType::kUint8,
                              Multiply512,   kVnniRows,        Vnni512::kTilePanels};

}  // namespace requant::kernel::x86

#endif
