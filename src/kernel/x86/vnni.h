#pragma once

#ifdef __x86_64__

#include "kernel/conv/epilogue.h"
#include "kernel/x86/avx512.h"
#include "kernel/x86/vnni_tile.h"

namespace requant::kernel::x86 {

/// A tile has 24 of the 32 registers.
template <DType kData>
struct Vnni512 {
  using Vector = uint32_t __attribute__((vector_size(64)));
  static constexpr int kTilePanels = 4;

  REQUANT_AVX512_VNNI static void Spread(int32_t four_bytes, Vector& spread) {
    spread = reinterpret_cast<Vector>(_mm512_set1_epi32(four_bytes));
  }
  REQUANT_AVX512_VNNI static void Add(const Vector& data, const Vector& weights, Vector& sums) {
    // NOLINTNEXTLINE(bugprone-branch-clone): the check does not read assembly.
    if constexpr (kData == DType::kInt16) {
      asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(data), "v"(weights));
    } else {
      asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(data), "v"(weights));
    }
  }
  REQUANT_AVX512_VNNI __attribute__((flatten)) static void Multiply(const PanelProduct& product,
                                                                    int64_t panels) {
    MultiplyWithVnni<Vnni512>(product, panels);
  }
};

bool TryMultiplyAndFinishWithAvx512(const PanelProduct& product, const Epilogue& epilogue,
                                    const SumBlock& block);

}  // namespace requant::kernel::x86

#endif
