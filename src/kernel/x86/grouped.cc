// Weights in groups with AVX2 and VNNI. The codes are the unsigned side of each product.

#ifdef __x86_64__

#include <immintrin.h>

#include <cstring>

#include "kernel/grouped/product.h"
#include "kernel/x86/targets.h"

namespace requant::kernel::x86 {
namespace {

namespace grouped_avx2 {

#define REQUANT_GROUPED REQUANT_AVX2
using Ints = int32_t __attribute__((vector_size(32)));
using Words = uint32_t __attribute__((vector_size(32)));
using Floats = float __attribute__((vector_size(32)));

constexpr int kTileRows = 4;
constexpr bool kUnrollsBlock = true;
constexpr int kByteOffset = 128;

REQUANT_GROUPED inline __m256i Raw(Ints values) { return reinterpret_cast<__m256i>(values); }

REQUANT_GROUPED inline Ints LoadHalves(const std::byte* from) {
  return reinterpret_cast<Ints>(
      _mm256_cvtepu16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
}

/// An int16 holds 8 * 2 * 15 * 127.
REQUANT_GROUPED inline Ints AddNibbles(Ints partial, Ints codes, Ints data) {
  __m256i sums = _mm256_add_epi16(Raw(partial), _mm256_maddubs_epi16(Raw(codes), Raw(data)));
  // Or else the compiler would make all products first, and run out of registers.
  asm("" : "+x"(sums));
  return reinterpret_cast<Ints>(sums);
}

REQUANT_GROUPED inline Ints Complete(Ints partial) {
  return reinterpret_cast<Ints>(_mm256_madd_epi16(Raw(partial), _mm256_set1_epi16(1)));
}

/// With the sizes of the centred codes as the unsigned side, a pair is at most 2 * 128 * 127.
REQUANT_GROUPED inline Ints AddBytes(Ints sums, Ints codes, Ints data) {
  const __m256i centred = _mm256_xor_si256(Raw(codes), _mm256_set1_epi8(INT8_MIN));
  const __m256i pairs =
      _mm256_maddubs_epi16(_mm256_abs_epi8(centred), _mm256_sign_epi8(Raw(data), centred));
  sums += Complete(reinterpret_cast<Ints>(pairs));
  asm("" : "+x"(sums));
  return sums;
}

#include "kernel/grouped/tile-inl.h"

}  // namespace grouped_avx2

namespace grouped_avx_vnni {

#define REQUANT_GROUPED REQUANT_AVX_VNNI
using grouped_avx2::Floats;
using grouped_avx2::Ints;
using grouped_avx2::LoadHalves;
using grouped_avx2::Words;

constexpr int kTileRows = 2;
constexpr bool kUnrollsBlock = false;
constexpr int kByteOffset = 0;

REQUANT_GROUPED inline Ints AddBytes(Ints sums, Ints codes, Ints data) {
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(codes), "x"(data));
  return sums;
}
REQUANT_GROUPED inline Ints AddNibbles(Ints sums, Ints codes, Ints data) {
  return AddBytes(sums, codes, data);
}
REQUANT_GROUPED inline Ints Complete(Ints sums) { return sums; }

#include "kernel/grouped/tile-inl.h"

}  // namespace grouped_avx_vnni

namespace grouped_avx512_vnni {

#define REQUANT_GROUPED REQUANT_AVX512_VNNI
using Ints = int32_t __attribute__((vector_size(64)));
using Words = uint32_t __attribute__((vector_size(64)));
using Floats = float __attribute__((vector_size(64)));

constexpr int kTileRows = 4;
constexpr bool kUnrollsBlock = false;
constexpr int kByteOffset = 0;

REQUANT_GROUPED inline Ints LoadHalves(const std::byte* from) {
  constexpr __mmask16 kAllLanes = 0xFFFF;
  return reinterpret_cast<Ints>(_mm512_maskz_cvtepu16_epi32(
      kAllLanes, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from))));
}

REQUANT_GROUPED inline Ints AddBytes(Ints sums, Ints codes, Ints data) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(codes), "v"(data));
  return sums;
}
REQUANT_GROUPED inline Ints AddNibbles(Ints sums, Ints codes, Ints data) {
  return AddBytes(sums, codes, data);
}
REQUANT_GROUPED inline Ints Complete(Ints sums) { return sums; }

#include "kernel/grouped/tile-inl.h"

}  // namespace grouped_avx512_vnni
}  // namespace

const GroupedKernel kGroupedAvx2{"avx2", Isa::kAvx2, grouped_avx2::Multiply};
const GroupedKernel kGroupedAvxVnni{"avx_vnni", Isa::kAvxVnni, grouped_avx_vnni::Multiply};
const GroupedKernel kGroupedAvx512Vnni{"avx512_vnni", Isa::kAvx512Vnni,
                                       grouped_avx512_vnni::Multiply};

}  // namespace requant::kernel::x86

#endif
