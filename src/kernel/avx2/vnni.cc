// Products with vpdpbusd, which adds four products of bytes to an int32 and cannot saturate. The
// panels are those of gemm.h. One template serves both vector widths, and the emulation too.

#ifdef __x86_64__

#include <immintrin.h>

#include <algorithm>
#include <cstring>

#include "kernel/avx2/gemm.h"

#define REQUANT_AVX_VNNI __attribute__((target("avx2,avxvnni")))
#define REQUANT_AVX512_VNNI __attribute__((target("avx512f,avx512bw,avx512vnni")))

namespace requant::kernel::avx2 {
namespace {

constexpr int64_t kTileRows = 6;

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

template <class Real>
struct Emulated : Real {
  using Vector = typename Real::Vector;

  static void Spread(int32_t four_bytes, Vector& spread) {
    spread = Vector{} + static_cast<uint32_t>(four_bytes);
  }
  __attribute__((noinline)) static void Add(const Vector& data, const Vector& weights,
                                            Vector& sums) {
    for (size_t lane = 0; lane < sizeof(Vector) / sizeof(uint32_t); ++lane) {
      for (int bit = 0; bit < 32; bit += 8) {
        sums[lane] +=
            static_cast<uint8_t>(data[lane] >> bit) * static_cast<int8_t>(weights[lane] >> bit);
      }
    }
  }
};

template <class Vnni, int kRows, int kPanels>
void MultiplyTile(const PanelProduct& product, int64_t first_row) {
  using Vector = typename Vnni::Vector;
  constexpr int kPerLine = kLineBytes / sizeof(Vector);
  constexpr int kVectors = kPanels * kPerLine;
  constexpr int64_t kLanes = kPanelCols / kPerLine;
  Vector sums[kRows][kVectors];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) {
    Vector start;
    std::memcpy(&start, product.start + i % kVectors * kLanes, sizeof(Vector));
    sums[i / kVectors][i % kVectors] = start;
  }
  const int64_t steps = product.steps;
  const int64_t stride = product.data_stride;
  const uint8_t* data = product.data + first_row * stride;
  const auto* line = reinterpret_cast<const Vector*>(product.panel);
  for (int64_t step = 0; step < steps; ++step, data += kStepBytes, line += kPerLine) {
    Vector weights[kVectors];
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      weights[i] = line[i / kPerLine * steps * kPerLine + i % kPerLine];
    }
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      int32_t four_bytes = 0;
      std::memcpy(&four_bytes, data + row * stride, sizeof(four_bytes));
      // This template has no target attribute, so here GCC would fill the vector lane by lane.
      Vector spread;
      Vnni::Spread(four_bytes, spread);
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i) Vnni::Add(spread, weights[i], sums[row][i]);
    }
  }
  int32_t* const out = product.sums + first_row * product.sums_stride;
  const int64_t out_stride = product.sums_stride;
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) {
    const Vector sum = sums[i / kVectors][i % kVectors];
    std::memcpy(out + i / kVectors * out_stride + i % kVectors * kLanes, &sum, sizeof(Vector));
  }
}

template <class Vnni, int kRows, int kPanels>
void MultiplyRun(const PanelProduct& product, const TileRun& run) {
  if constexpr (kRows > 1) {
    if (run.height < kRows) return MultiplyRun<Vnni, kRows - 1, kPanels>(product, run);
  }
  for (int64_t tile = 0; tile < run.count; ++tile) {
    MultiplyTile<Vnni, kRows, kPanels>(product, run.first_row + tile * kRows);
  }
}

/// Tiles of kPanels, and then narrower ones for the rest.
template <class Vnni, int kPanels = Vnni::kTilePanels>
void Multiply(PanelProduct product, int64_t panels) {
  for (; panels >= kPanels; panels -= kPanels) {
    ForEachTileRun<kTileRows>(product.rows, [&](const TileRun& run) {
      MultiplyRun<Vnni, kTileRows, kPanels>(product, run);
    });
    product.SkipPanels(kPanels);
  }
  if constexpr (kPanels > 1) Multiply<Vnni, kPanels / 2>(product, panels);
}

// Flattening compiles the templates for the instruction set of these two.

REQUANT_AVX_VNNI __attribute__((flatten)) void Multiply256(const PanelProduct& product,
                                                           int64_t panels) {
  Multiply<Vnni256>(product, panels);
}

REQUANT_AVX512_VNNI __attribute__((flatten)) void Multiply512(const PanelProduct& product,
                                                              int64_t panels) {
  Multiply<Vnni512>(product, panels);
}

}  // namespace

void MultiplyVnniPanels(Dot dot, const PanelProduct& product, int64_t panels) {
  if (dot == Dot::kVnni256) return Multiply256(product, panels);
  if (dot == Dot::kVnni512) return Multiply512(product, panels);
  dot == Dot::kEmulatedVnni256 ? Multiply<Emulated<Vnni256>>(product, panels)
                               : Multiply<Emulated<Vnni512>>(product, panels);
}

}  // namespace requant::kernel::avx2

#endif
