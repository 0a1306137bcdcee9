// Products with vpdpbusd, which adds four products of bytes to an int32 and cannot saturate, and
// with vpdpwssd, which adds two of int16.

#ifdef __x86_64__

#include "kernel/x86/vnni.h"

#include <immintrin.h>

#include "kernel/matmul/micro_kernel.h"

namespace requant::kernel::x86 {
namespace {

/// A tile has 12 of the 16 registers.
template <DType kData>
struct Vnni256 {
  using Vector = uint32_t __attribute__((vector_size(32)));
  static constexpr int kTilePanels = 1;

  REQUANT_AVX_VNNI static void Spread(int32_t four_bytes, Vector& spread) {
    spread = reinterpret_cast<Vector>(_mm256_set1_epi32(four_bytes));
  }
  REQUANT_AVX_VNNI static void Add(const Vector& data, const Vector& weights, Vector& sums) {
    // NOLINTNEXTLINE(bugprone-branch-clone): the check does not read assembly.
    if constexpr (kData == DType::kInt16) {
      asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(data), "x"(weights));
    } else {
      asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(data), "x"(weights));
    }
  }
  // Flattening compiles the templates for this function's instruction set.
  REQUANT_AVX_VNNI __attribute__((flatten)) static void Multiply(const PanelProduct& product,
                                                                 int64_t panels) {
    MultiplyWithVnni<Vnni256>(product, panels);
  }
};

template <template <DType> class Vnni, DType kData>
constexpr MicroKernel EntryOf(const char* name, Isa needs,
                              MicroKernel::Finisher finisher = nullptr) {
  MicroKernel entry{name, needs, kData, Vnni<kData>::Multiply, kVnniRows, Vnni<kData>::kTilePanels};
  entry.try_multiply_and_finish = finisher;
  return entry;
}

}  // namespace

const MicroKernel kAvxVnni = EntryOf<Vnni256, DType::kUint8>("avx_vnni", Isa::kAvxVnni);
const MicroKernel kAvxVnniWidened =
    EntryOf<Vnni256, DType::kInt16>("avx_vnni widened", Isa::kAvxVnni);
const MicroKernel kAvx512Vnni = EntryOf<Vnni512, DType::kUint8>("avx512_vnni", Isa::kAvx512Vnni,
                                                                TryMultiplyAndFinishWithAvx512);
const MicroKernel kAvx512VnniWidened =
    EntryOf<Vnni512, DType::kInt16>("avx512_vnni widened", Isa::kAvx512Vnni);

}  // namespace requant::kernel::x86

#endif
