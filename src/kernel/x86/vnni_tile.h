#pragma once

// The loops around vpdpbusd, for any width of vector. The instructions are a parameter, so that the
// tests can run these loops on any CPU.

#include <cstring>

#include "kernel/x86/gemm.h"

namespace requant::kernel::x86 {

constexpr int64_t kVnniRows = 6;
/// With so many in a step, two tiles reach every line of the next panels.
template <int kPanels>
constexpr int kFetches = (kPanels + 1) / 2;

/// What becomes of the tiles. A Strip takes those of some columns, with so many vectors in a row.
struct KeepSums {
  template <int kVectors>
  class Strip {
   public:
    Strip(const KeepSums& /*all*/, const PanelProduct& product, int64_t /*col*/)
        : sums_(product.sums), stride_(product.sums_stride) {}

    void Prefetch(int64_t /*row*/) const {}

    template <int kRows, class Vector>
    void Take(const Vector (&sums)[kRows][kVectors], int64_t first_row) const {
      constexpr int64_t kLanes = sizeof(Vector) / sizeof(int32_t);
#pragma GCC unroll 24
      for (int i = 0; i < kRows * kVectors; ++i) {
        const Vector sum = sums[i / kVectors][i % kVectors];
        std::memcpy(sums_ + (first_row + i / kVectors) * stride_ + i % kVectors * kLanes, &sum,
                    sizeof(Vector));
      }
    }

   private:
    int32_t* sums_;
    int64_t stride_;
  };
};

template <class Vnni, int kRows, int kPanels, class Strip>
void MultiplyVnniTile(const PanelProduct& product, int64_t first_row, NextPanels& shared_next,
                      const Strip& strip) {
  using Vector = typename Vnni::Vector;
  constexpr int kPerLine = kPanelLineBytes / sizeof(Vector);
  constexpr int kVectors = kPanels * kPerLine;
  constexpr int64_t kLanes = kPanelCols / kPerLine;
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) strip.Prefetch(first_row + row);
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
  NextPanels next = shared_next;
  for (int64_t step = 0; step < steps; ++step, data += kStepBytes, line += kPerLine) {
#pragma GCC unroll 2
    for (int i = 0; i < kFetches<kPanels>; ++i) next.Fetch();
    Vector weights[kVectors];
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      weights[i] = line[i / kPerLine * steps * kPerLine + i % kPerLine];
    }
#pragma GCC unroll 8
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
  shared_next = next;
  strip.template Take<kRows>(sums, first_row);
}

template <class Vnni, int kRows, int kPanels, class Strip>
void MultiplyVnniRun(const PanelProduct& product, const TileRun& run, NextPanels& next,
                     const Strip& strip) {
  if constexpr (kRows > 1) {
    if (run.height < kRows)
      return MultiplyVnniRun<Vnni, kRows - 1, kPanels>(product, run, next, strip);
  }
  for (int64_t tile = 0; tile < run.count; ++tile) {
    MultiplyVnniTile<Vnni, kRows, kPanels>(product, run.first_row + tile * kRows, next, strip);
  }
}

/// Tiles of kPanels, and then narrower ones for the rest.
template <class Vnni, class Finish = KeepSums, int kPanels = Vnni::kTilePanels>
void MultiplyWithVnni(PanelProduct product, int64_t panels, const Finish& finish = {},
                      int64_t col = 0) {
  constexpr int kVectors = kPanels * kPanelLineBytes / sizeof(typename Vnni::Vector);
  // With one vector in a row, six sums would wait for one another.
  constexpr int kRows = kVectors == 1 ? 8 : kVnniRows;
  for (; panels >= kPanels; panels -= kPanels, col += kPanels * kPanelCols) {
    const typename Finish::template Strip<kVectors> strip(finish, product, col);
    NextPanels next(product, kRows, kPanels, kFetches<kPanels>, 1);
    ForEachTileRun<kRows>(product.rows, [&](const TileRun& run) {
      MultiplyVnniRun<Vnni, kRows, kPanels>(product, run, next, strip);
    });
    product.SkipPanels(kPanels);
  }
  if constexpr (kPanels > 1)
    MultiplyWithVnni<Vnni, Finish, kPanels / 2>(product, panels, finish, col);
}

}  // namespace requant::kernel::x86
