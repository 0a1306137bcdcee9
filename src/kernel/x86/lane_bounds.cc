#ifdef __x86_64__

#include "kernel/x86/lane_bounds.h"

#include <immintrin.h>

#include <algorithm>
#include <array>

namespace requant::kernel::x86 {
namespace {

constexpr int64_t kRowsPerVector = 8;
constexpr int64_t kRowVectors = kSumBlockRows / kRowsPerVector;
constexpr int64_t kSpanBytes = kLongSpan * kStepBytes;

/// As SpanLimits, with a LanePair for each row. A norm saturates at INT16_MAX.
struct SpanNorms {
  __m256i whole[kRowVectors];
  __m256i halves[2][kRowVectors];
};

/// |w|^2 of each channel's two lanes.
using LaneSquares = std::array<int32_t, 2 * kPanelCols>;

REQUANT_AVX2 LanePair LimitsOf(const LaneSquares& squares) {
  int32_t even = 1;
  int32_t odd = 1;
  for (size_t lane = 0; lane < squares.size(); lane += 2) {
    even = std::max(even, squares[lane]);
    odd = std::max(odd, squares[lane + 1]);
  }
  const auto limit = [](int32_t square) {
    return static_cast<int16_t>(std::min(INT16_MAX * INT16_MAX / (4 * square), INT16_MAX - 1));
  };
  return {limit(even), limit(odd)};
}

REQUANT_AVX2 LaneSquares SquaresOf(const std::byte* panel, int64_t first_step, int64_t end_step) {
  __m256i sums[4] = {};
  for (int64_t step = first_step; step < end_step; ++step) {
    const auto* line = reinterpret_cast<const __m128i*>(panel + step * kPanelLineBytes);
    for (int part = 0; part < 4; ++part) {
      const __m256i weights = _mm256_cvtepi8_epi16(line[part]);
      sums[part] = _mm256_add_epi32(sums[part], _mm256_madd_epi16(weights, weights));
    }
  }
  LaneSquares squares;
  for (int part = 0; part < 4; ++part) {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(squares.data()) + part, sums[part]);
  }
  return squares;
}

/// The mean of a sample, or 0 where that would gain less than it costs.
REQUANT_AVX2 uint8_t CentreOf(const PanelProduct& product) {
  constexpr int64_t kSampledRowGap = 7;
  constexpr int64_t kLeastCentre = 40;
  const int64_t bytes = std::min<int64_t>(product.steps * kStepBytes, 256);
  uint32_t sum = 0;
  for (int64_t row = 0; row < product.rows; row += kSampledRowGap) {
    const uint8_t* codes = product.data + row * product.data_stride;
    for (int64_t i = 0; i < bytes; ++i) sum += codes[i];
  }
  const int64_t mean = sum / (CeilDiv(product.rows, kSampledRowGap) * bytes);
  return static_cast<uint8_t>(mean < kLeastCentre ? 0 : mean);
}

/// At least d^2 / 4, by pairs. `present` masks the steps of a last span that is cut short.
template <bool kCentred, bool kCut>
REQUANT_AVX2 inline __m256i Squares(const uint8_t* codes, __m256i centre, __m256i present) {
  __m256i size = kCut ? _mm256_maskload_epi32(reinterpret_cast<const int*>(codes), present)
                      : _mm256_loadu_si256(reinterpret_cast<const __m256i*>(codes));
  if (kCentred) size = _mm256_subs_epu8(size, centre) | _mm256_subs_epu8(centre, size);
  if (kCentred && kCut) size &= present;
  const __m256i zero = _mm256_setzero_si256();
  return _mm256_maddubs_epi16(size, _mm256_avg_epu8(_mm256_avg_epu8(size, zero), zero));
}

/// Adds up the four steps in each half of four vectors.
REQUANT_AVX2 inline __m256i SumSteps(__m256i a, __m256i b, __m256i c, __m256i d) {
  const __m256i ab = _mm256_adds_epi16(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
  const __m256i cd = _mm256_adds_epi16(_mm256_unpacklo_epi32(c, d), _mm256_unpackhi_epi32(c, d));
  return _mm256_adds_epi16(_mm256_unpacklo_epi64(ab, cd), _mm256_unpackhi_epi64(ab, cd));
}

using EightRows = std::array<const uint8_t*, kRowsPerVector>;

template <bool kCentred, bool kCut>
REQUANT_AVX2 inline void MeasureSpan(const EightRows& rows, int64_t offset, __m256i centre,
                                     __m256i present, SpanNorms& norms, int64_t vector) {
  __m256i squares[kRowsPerVector];
#pragma GCC unroll 8
  for (int64_t row = 0; row < kRowsPerVector; ++row) {
    squares[row] = Squares<kCentred, kCut>(rows[row] + offset, centre, present);
  }
  const __m256i upper = SumSteps(squares[0], squares[1], squares[2], squares[3]);
  const __m256i lower = SumSteps(squares[4], squares[5], squares[6], squares[7]);
  const __m256i first = _mm256_permute2x128_si256(upper, lower, 0x20);
  const __m256i second = _mm256_permute2x128_si256(upper, lower, 0x31);
  norms.halves[0][vector] = first;
  norms.halves[1][vector] = second;
  norms.whole[vector] = _mm256_adds_epi16(first, second);
}

template <bool kCentred>
REQUANT_AVX2 void Measure(const PanelProduct product, uint8_t centre_code, SpanNorms* norms) {
  const __m256i centre = _mm256_set1_epi8(static_cast<char>(centre_code));
  const int64_t spans = product.steps / kLongSpan;
  const auto rest = static_cast<int>(product.steps % kLongSpan);
  const __m256i present =
      _mm256_cmpgt_epi32(_mm256_set1_epi32(rest), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  for (int64_t vector = 0; vector * kRowsPerVector < product.rows; ++vector) {
    EightRows rows;
    for (int64_t i = 0; i < kRowsPerVector; ++i) {
      const int64_t row = std::min(vector * kRowsPerVector + i, product.rows - 1);
      rows[i] = product.data + row * product.data_stride;
    }
    for (int64_t span = 0; span < spans; ++span) {
      MeasureSpan<kCentred, false>(rows, span * kSpanBytes, centre, present, norms[span], vector);
    }
    if (rest > 0) {
      MeasureSpan<kCentred, true>(rows, spans * kSpanBytes, centre, present, norms[spans], vector);
    }
  }
}

/// A bit for each of 32 rows, set if it keeps the limit in both lanes.
REQUANT_AVX2 inline uint64_t SafeRows(const __m256i* norms, __m256i limit) {
  const __m256i first =
      _mm256_packs_epi32(_mm256_cmpgt_epi16(norms[0], limit), _mm256_cmpgt_epi16(norms[1], limit));
  const __m256i second =
      _mm256_packs_epi32(_mm256_cmpgt_epi16(norms[2], limit), _mm256_cmpgt_epi16(norms[3], limit));
  const __m256i above = _mm256_permutevar8x32_epi32(_mm256_packs_epi16(first, second),
                                                    _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
  return static_cast<uint32_t>(
      _mm256_movemask_epi8(_mm256_cmpeq_epi8(above, _mm256_setzero_si256())));
}

template <int64_t kSpan>
REQUANT_AVX2 bool Compare(const SpanNorms* norms, const SpanLimits* limits, int64_t steps,
                          int64_t rows, int64_t most, uint64_t* risks) {
  constexpr bool kWhole = kSpan == kLongSpan;
  const uint64_t present = UINT64_MAX >> (kSumBlockRows - rows);
  const int64_t spans = CeilDiv(steps, kSpan);
  for (int64_t i = 0; i < spans && most >= 0; ++i) {
    const __m256i* sizes = kWhole ? norms[i].whole : norms[i / 2].halves[i % 2];
    const __m256i limit = _mm256_broadcastd_epi32(
        _mm_loadu_si32(kWhole ? &limits[i].whole : &limits[i / 2].halves[i % 2]));
    risks[i] = present & ~(SafeRows(sizes, limit) | SafeRows(sizes + kRowVectors / 2, limit) << 32);
    most -= __builtin_popcountll(risks[i]);
  }
  return most >= 0;
}

}  // namespace

void AddSpanLimits(const std::byte* panel, int64_t steps, std::vector<SpanLimits>& limits) {
  for (int64_t step = 0; step < steps; step += kLongSpan) {
    const int64_t middle = std::min(step + kShortSpan, steps);
    const LaneSquares first = SquaresOf(panel, step, middle);
    const LaneSquares second = SquaresOf(panel, middle, std::min(step + kLongSpan, steps));
    LaneSquares whole;
    std::transform(first.begin(), first.end(), second.begin(), whole.begin(), std::plus<>());
    limits.push_back({LimitsOf(whole), {LimitsOf(first), LimitsOf(second)}});
  }
}

size_t DataNorms::BytesFor(int64_t steps) { return CeilDiv(steps, kLongSpan) * sizeof(SpanNorms); }

DataNorms::DataNorms(const PanelProduct& product, std::byte* memory)
    : steps_(product.steps), rows_(product.rows), centre_(CentreOf(product)), norms_(memory) {
  (centre_ == 0 ? Measure<false> : Measure<true>)(product, centre_,
                                                  reinterpret_cast<SpanNorms*>(memory));
}

bool DataNorms::FindRisks(const SpanLimits* limits, int64_t span, int64_t most,
                          uint64_t* risks) const {
  const auto compare = span == kLongSpan ? Compare<kLongSpan> : Compare<kShortSpan>;
  return compare(reinterpret_cast<const SpanNorms*>(norms_), limits, steps_, rows_, most, risks);
}

}  // namespace requant::kernel::x86

#endif
