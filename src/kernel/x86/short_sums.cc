#ifdef __x86_64__

#include "kernel/x86/short_sums.h"

#include <immintrin.h>

#include <algorithm>
#include <array>
#include <new>
#include <vector>

#include "kernel/x86/lane_bounds.h"

namespace requant::kernel::x86 {
namespace {

constexpr int64_t kTileRows = 5;
constexpr int64_t kBlockPanels = kSumBlockCols / kPanelCols;

/// The two halves of a panel's line, or what comes of them.
struct Halves {
  __m256i left;
  __m256i right;
};

REQUANT_AVX2 inline Halves Products(__m256i data, const Halves& weights) {
  return {_mm256_maddubs_epi16(data, weights.left), _mm256_maddubs_epi16(data, weights.right)};
}

REQUANT_AVX2 inline __m256i Spread(const uint8_t* data) {
  return _mm256_broadcastd_epi32(_mm_loadu_si32(data));
}

REQUANT_AVX2 inline __m256i Widened(__m256i lanes) {
  return _mm256_madd_epi16(lanes, _mm256_set1_epi16(1));
}

// The tile is in assembly, since the order matters: on Zen 3, the compiler's is a quarter slower.

REQUANT_AVX2 inline void Start(const uint8_t* data, __m256i left, __m256i right, Halves& lanes) {
  asm volatile(
      "vbroadcastss %[data], %1\n"
      "vpmaddubsw %[left], %1, %0\n"
      "vpmaddubsw %[right], %1, %1"
      : "=&x"(lanes.left), "=&x"(lanes.right)
      : [data] "m"(StepAt(data)), [left] "x"(left), [right] "x"(right));
}

REQUANT_AVX2 inline void Add(const Halves& more, Halves& lanes) {
  asm volatile(
      "vpaddw %2, %0, %0\n"
      "vpaddw %3, %1, %1"
      : "+&x"(lanes.left), "+x"(lanes.right)
      : "xm"(more.left), "xm"(more.right));
}

REQUANT_AVX2 inline void Widen(Halves lanes, const Halves& before, Halves& sums) {
  asm volatile(
      "vpmaddwd %[ones], %0, %0\n"
      "vpmaddwd %[ones], %1, %1\n"
      "vpaddd %2, %0, %0\n"
      "vpaddd %3, %1, %1"
      : "+&x"(lanes.left), "+&x"(lanes.right)
      : "m"(before.left), "m"(before.right), [ones] "x"(_mm256_set1_epi16(1)));
  sums.left = lanes.left;
  sums.right = lanes.right;
}

/// Where a tile stands in its product.
struct Cursor {
  const uint8_t* data;
  int64_t data_stride;
  const Halves* weights;
  /// For each span, what the centre adds to the lanes, negated.
  const Halves* centre;
  /// The sums so far, which for the first span are copies of the start.
  const Halves* before;
  Halves* sums;
};

/// A kSteps of 0 takes `steps`.
template <bool kCentred, int kRows, int kSteps>
REQUANT_AVX2 inline void MultiplySpan(Cursor& at, int64_t steps = kSteps) {
  Halves lanes[kRows];
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    Start(at.data + row * at.data_stride, at.weights->left, at.weights->right, lanes[row]);
    if (kCentred) Add(*at.centre, lanes[row]);
  }
  const auto add_step = [&](int64_t step) REQUANT_AVX2 {
    const __m256i left = at.weights[step].left;
    const __m256i right = at.weights[step].right;
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      Halves products;
      Start(at.data + row * at.data_stride + step * kStepBytes, left, right, products);
      Add(products, lanes[row]);
    }
  };
  if constexpr (kSteps > 0) {
#pragma GCC unroll 8
    for (int step = 1; step < kSteps; ++step) add_step(step);
  } else {
#pragma GCC unroll 1
    for (int64_t step = 1; step < steps; ++step) add_step(step);
  }
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    Widen(lanes[row], at.before[row * kBlockPanels], at.sums[row * kBlockPanels]);
  }
  at.data += steps * kStepBytes;
  at.weights += steps;
  at.before = at.sums;
  if (kCentred) ++at.centre;
}

template <bool kCentred, int kSpan, int kRows>
REQUANT_AVX2 __attribute__((flatten)) void MultiplyTiles(Cursor first, int64_t steps,
                                                         const TileRun& run, NextPanels& shared) {
  NextPanels next_panel = shared;
  const Halves* const spans_end = first.weights + steps / kSpan * kSpan;
  first.data += run.first_row * first.data_stride;
  first.sums += run.first_row * kBlockPanels;
  for (int64_t tiles = run.count; tiles > 0; --tiles) {
    Cursor at = first;
    while (at.weights != spans_end) {
      next_panel.Fetch();
      if (kSpan == kLongSpan) next_panel.Fetch();
      MultiplySpan<kCentred, kRows, kSpan>(at);
    }
    if (steps % kSpan != 0) MultiplySpan<kCentred, kRows, 0>(at, steps % kSpan);
    first.data += kRows * first.data_stride;
    first.sums += kRows * kBlockPanels;
  }
  shared = next_panel;
}

template <bool kCentred, int kSpan>
constexpr std::array kByHeight{MultiplyTiles<kCentred, kSpan, 1>, MultiplyTiles<kCentred, kSpan, 2>,
                               MultiplyTiles<kCentred, kSpan, 3>, MultiplyTiles<kCentred, kSpan, 4>,
                               MultiplyTiles<kCentred, kSpan, kTileRows>};

template <bool kCentred>
const auto& TilesFor(int64_t span) {
  return span == kLongSpan ? kByHeight<kCentred, kLongSpan> : kByHeight<kCentred, kShortSpan>;
}

/// The lanes count the data from its centre, so the sums start that much higher.
REQUANT_AVX2 void StartTile(const int32_t* start, uint8_t centre, const int32_t* weight_sums,
                            Halves* tile) {
  const auto half = [&](int index) REQUANT_AVX2 {
    const __m256i sums = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(weight_sums) + index);
    return _mm256_add_epi32(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(start) + index),
                            _mm256_mullo_epi32(sums, _mm256_set1_epi32(centre)));
  };
  const Halves first{half(0), half(1)};
  for (int64_t row = 0; row < kTileRows; ++row) tile[row * kBlockPanels] = first;
}

REQUANT_AVX2 void SumCentre(const PanelProduct& product, int64_t span, uint8_t centre,
                            Halves* centre_lanes) {
  const __m256i data = _mm256_set1_epi8(static_cast<char>(centre));
  const auto* panel = reinterpret_cast<const Halves*>(product.panel);
  for (int64_t first = 0; first < product.steps; first += span) {
    Halves lanes{};
    for (int64_t step = first; step < std::min(first + span, product.steps); ++step) {
      const Halves products = Products(data, panel[step]);
      lanes = {_mm256_sub_epi16(lanes.left, products.left),
               _mm256_sub_epi16(lanes.right, products.right)};
    }
    *centre_lanes++ = lanes;
  }
}

/// The sum over a span, both in int32 and wrapped around in int16.
struct BothSums {
  Halves exact;
  Halves wrapped;

  REQUANT_AVX2 void Add(const Halves& products) {
    exact = {_mm256_add_epi32(exact.left, Widened(products.left)),
             _mm256_add_epi32(exact.right, Widened(products.right))};
    wrapped = {_mm256_add_epi16(wrapped.left, products.left),
               _mm256_add_epi16(wrapped.right, products.right)};
  }
  REQUANT_AVX2 BothSums Negated() const {
    const __m256i zero = _mm256_setzero_si256();
    return {{_mm256_sub_epi32(zero, exact.left), _mm256_sub_epi32(zero, exact.right)},
            {_mm256_sub_epi16(zero, wrapped.left), _mm256_sub_epi16(zero, wrapped.right)}};
  }
};

/// Adds what wrapping around took from the sums at risk.
REQUANT_AVX2 void Mend(const PanelProduct product, int64_t span, uint8_t centre,
                       const uint64_t* risks) {
  const auto* panel = reinterpret_cast<const Halves*>(product.panel);
  for (int64_t first = 0; first < product.steps; first += span) {
    uint64_t rows = *risks++;
    if (rows == 0) continue;
    const int64_t end = std::min(first + span, product.steps);
    BothSums of_centre{};
    for (int64_t step = first; centre != 0 && step < end; ++step) {
      of_centre.Add(Products(_mm256_set1_epi8(static_cast<char>(centre)), panel[step]));
    }
    for (; rows != 0; rows &= rows - 1) {
      const int64_t row = __builtin_ctzll(rows);
      const uint8_t* data = product.data + row * product.data_stride;
      BothSums both = of_centre.Negated();
      for (int64_t step = first; step < end; ++step) {
        both.Add(Products(Spread(data + step * kStepBytes), panel[step]));
      }
      auto* sums = reinterpret_cast<__m256i*>(product.sums + row * kSumBlockCols);
      sums[0] =
          _mm256_add_epi32(sums[0], _mm256_sub_epi32(both.exact.left, Widened(both.wrapped.left)));
      sums[1] = _mm256_add_epi32(sums[1],
                                 _mm256_sub_epi32(both.exact.right, Widened(both.wrapped.right)));
    }
  }
}

size_t CentreBytes(int64_t steps) { return CeilDiv(steps, kShortSpan) * sizeof(Halves); }

/// For one block of data rows, and any number of panels.
class ShortSums {
 public:
  static size_t BytesFor(int64_t steps);

  ShortSums(const PanelProduct& data_side, std::byte* memory);

  /// Returns false, with nothing done, if too much would have to be done again. The sums' stride is
  /// kSumBlockCols.
  bool TryMultiply(const PanelProduct& product, const SpanLimits* limits,
                   const int32_t* weight_sums) const;

 private:
  DataNorms norms_;
  std::byte* centre_lanes_;
  uint64_t* risks_;
};

size_t ShortSums::BytesFor(int64_t steps) {
  return DataNorms::BytesFor(steps) + CentreBytes(steps) +
         Aligned(CeilDiv(steps, kShortSpan) * sizeof(uint64_t));
}

ShortSums::ShortSums(const PanelProduct& data_side, std::byte* memory)
    : norms_(data_side, memory),
      centre_lanes_(memory + DataNorms::BytesFor(data_side.steps)),
      risks_(reinterpret_cast<uint64_t*>(centre_lanes_ + CentreBytes(data_side.steps))) {}

bool ShortSums::TryMultiply(const PanelProduct& product, const SpanLimits* limits,
                            const int32_t* weight_sums) const {
  // Doing a span again takes three times as long as doing it. Past these shares of the spans, the
  // next slower way is faster.
  const int64_t row_steps = product.rows * product.steps;
  int64_t span = kLongSpan;
  if (product.steps <= kShortSpan ||
      !norms_.FindRisks(limits, span, row_steps / span / 20, risks_)) {
    span = kShortSpan;
    if (!norms_.FindRisks(limits, span, row_steps / span / 12, risks_)) return false;
  }

  const uint8_t centre = norms_.centre();
  auto* centre_lanes = reinterpret_cast<Halves*>(centre_lanes_);
  if (centre != 0) SumCentre(product, span, centre, centre_lanes);
  alignas(kAlignment) std::array<Halves, kTileRows * kBlockPanels> start;
  StartTile(product.start, centre, weight_sums, start.data());
  const Cursor first{
      product.data, product.data_stride, reinterpret_cast<const Halves*>(product.panel),
      centre_lanes, start.data(),        reinterpret_cast<Halves*>(product.sums)};
  const auto& by_height = centre != 0 ? TilesFor<true>(span) : TilesFor<false>(span);
  NextPanels next_panel(product, kTileRows, 1, 1, kShortSpan);
  ForEachTileRun<kTileRows>(product.rows, [&](const TileRun& run) {
    by_height[run.height - 1](first, product.steps, run, next_panel);
  });
  Mend(product, span, centre, risks_);
  return true;
}

class ShortSumsOfLayer final : public Shortcut {
 public:
  ShortSumsOfLayer(const std::byte* panels, int64_t count, int64_t steps)
      : panels_(panels), steps_(steps) {
    for (int64_t panel = 0; panel < count; ++panel) {
      AddSpanLimits(panels + panel * steps * kPanelLineBytes, steps, limits_);
    }
  }

  const char* name() const override { return "avx2 short sums"; }

  /// Measuring the data needs enough columns to repay it, and comparing needs enough of the rest.
  bool Pays(int64_t rows, int64_t panels) const override {
    return rows >= 8 && steps_ > kLongSpan && panels >= 2;
  }

  size_t RoomBytes() const override { return kHeadBytes + ShortSums::BytesFor(steps_); }

  void Measure(const PanelProduct& product, std::byte* room) const override {
    new (room) ShortSums(product, room + kHeadBytes);
  }

  void Multiply(PanelProduct product, int64_t panels, const int32_t* weight_sums,
                const std::byte* room) const override {
    const ShortSums& block = *std::launder(reinterpret_cast<const ShortSums*>(room));
    const int64_t first = (product.panel - panels_) / (steps_ * kPanelLineBytes);
    for (int64_t i = 0; i < panels; ++i, product.SkipPanels(1)) {
      const SpanLimits* limits = &limits_[(first + i) * CeilDiv(steps_, kLongSpan)];
      if (!block.TryMultiply(product, limits, weight_sums + i * kPanelCols)) {
        kPairs.multiply(product, 1);
      }
    }
  }

 private:
  static constexpr size_t kHeadBytes = Aligned(sizeof(ShortSums));

  const std::byte* panels_;
  int64_t steps_;
  std::vector<SpanLimits> limits_;
};

}  // namespace

std::unique_ptr<Shortcut> MakeShortSums(const std::byte* panels, int64_t count, int64_t steps) {
  return std::make_unique<ShortSumsOfLayer>(panels, count, steps);
}

}  // namespace requant::kernel::x86

#endif
