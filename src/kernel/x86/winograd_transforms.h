#pragma once

// Winograd's F(4x4, 3x3), in integers and bit for bit.
//
// A 6x6 tile d of the data and a filter g give a 4x4 tile of sums as A' ((G g G') . (B' d B)) A:
// 36 products in place of 144. G and A are scaled to whole numbers here, which makes the result 576
// times too large. Both factors fit int16. The sums wrap around in int32, and a multiplication by
// the inverse of 9 modulo 2^32 and a shift by 6 still give the true sum, if that is below 2^25.

#ifdef __x86_64__

#include <immintrin.h>

#include <array>
#include <cstring>

#include "kernel/x86/convolutions.h"

namespace requant::kernel::x86::winograd {

constexpr int64_t kIn = 6;
constexpr int64_t kOut = 4;
constexpr int64_t kPoints = kIn * kIn;
constexpr int64_t kLanes = 16;
constexpr int64_t kBlockTiles = 20;

/// The sums of a block: a line for each of a tile's four rows.
constexpr int64_t kLineSums = kBlockTiles * kOut * kSumBlockCols;

/// The vectors of the transforms, which are flattened into a function for that instruction set.
struct With256Bits {
  using Shorts = int16_t __attribute__((vector_size(32), may_alias));
  using Ints = int32_t __attribute__((vector_size(32), may_alias));
  using Wrapping = uint32_t __attribute__((vector_size(32), may_alias));

  REQUANT_AVX2 static void Widen(const uint8_t* codes, char flip, int16_t zero_point, Shorts& out) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(codes));
    out = reinterpret_cast<Shorts>(_mm256_cvtepu8_epi16(bytes ^ _mm_set1_epi8(flip))) - zero_point;
  }
};

struct With512Bits {
  using Shorts = int16_t __attribute__((vector_size(64), may_alias));
  using Ints = int32_t __attribute__((vector_size(64), may_alias));
  using Wrapping = uint32_t __attribute__((vector_size(64), may_alias));

  REQUANT_AVX512 static void Widen(const uint8_t* codes, char flip, int16_t zero_point,
                                   Shorts& out) {
    const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(codes));
    out =
        reinterpret_cast<Shorts>(_mm512_cvtepu8_epi16(bytes ^ _mm256_set1_epi8(flip))) - zero_point;
  }
};

// Each transform works on one line of a tile, whose elements lie `step` apart.

/// G
template <class Shorts>
void TransformFilter(const Shorts* g, int64_t step, Shorts* out, int64_t out_step) {
  const Shorts a = g[0];
  const Shorts b = g[step];
  const Shorts c = g[2 * step];
  out[0] = 6 * a;
  out[out_step] = -4 * (a + b + c);
  out[2 * out_step] = -4 * (a - b + c);
  out[3 * out_step] = a + 2 * b + 4 * c;
  out[4 * out_step] = a - 2 * b + 4 * c;
  out[5 * out_step] = 6 * c;
}

/// Undoes G on both axes. Its rows 0 and 5 are 6a and 6c, and row 2 less row 1 is 8b.
inline void RecoverFilter(const int16_t* points, int64_t step, int8_t* taps, int64_t tap_step) {
  const auto undo = [](int tap, const auto& row) {
    return tap == 1 ? (row(2) - row(1)) / 8 : row(tap == 0 ? 0 : 5) / 6;
  };
  for (int tap = 0; tap < 9; ++tap) {
    taps[tap * tap_step] = static_cast<int8_t>(undo(tap / 3, [&](int y) {
      return undo(tap % 3, [&](int x) { return int{points[(y * kIn + x) * step]}; });
    }));
  }
}

/// B'
template <class Shorts>
void TransformData(const Shorts* d, int64_t step, Shorts* out, int64_t out_step) {
  const Shorts even = d[4 * step] - d[2 * step];
  const Shorts odd = d[3 * step] - d[step];
  const Shorts wide_even = d[4 * step] - 4 * d[2 * step];
  const Shorts wide_odd = d[3 * step] - 4 * d[step];
  out[0] = 4 * (d[0] - d[2 * step]) + even;
  out[5 * out_step] = d[5 * step] - d[3 * step] - 4 * odd;
  out[out_step] = wide_even + wide_odd;
  out[2 * out_step] = wide_even - wide_odd;
  out[3 * out_step] = even + 2 * odd;
  out[4 * out_step] = even - 2 * odd;
}

/// A'
template <class Wrapping>
void TransformSums(const Wrapping* m, int64_t step, Wrapping* out, int64_t out_step) {
  const Wrapping near_sum = m[step] + m[2 * step];
  const Wrapping near_difference = m[step] - m[2 * step];
  const Wrapping far_sum = m[3 * step] + m[4 * step];
  const Wrapping far_difference = m[3 * step] - m[4 * step];
  out[0] = m[0] + near_sum + far_sum;
  out[out_step] = near_difference + 2 * far_difference;
  out[2 * out_step] = near_sum + 4 * far_sum;
  out[3 * out_step] = near_difference + 8 * far_difference + 4 * m[5 * step];
}

/// The 36 panels of some output channels, of which `filters` may have fewer than a panel's.
REQUANT_AVX2 __attribute__((flatten)) inline void PackPanels(const int8_t* filters, int64_t outputs,
                                                             int64_t inputs, std::byte* out,
                                                             int64_t point_bytes) {
  using Shorts = With256Bits::Shorts;
  using BytePairs = int16_t __attribute__((vector_size(16)));
  constexpr int64_t kTaps = 9;
  constexpr int64_t kHalf = kPanelCols / 2;
  // Written in place, the points would compete for one set of the cache.
  const int64_t point_step = inputs + 2;
  const auto staged = AllocateAligned(kPoints * point_step * sizeof(Shorts));
  auto* points = reinterpret_cast<Shorts*>(staged.get());
  // A line is half of a step: two inputs for half of the columns.
  for (int64_t line = 0; line < inputs; ++line) {
    Shorts taps[kTaps];
    const int64_t first = line % 2 * kHalf;
    for (int64_t tap = 0; tap < kTaps; ++tap) {
      BytePairs pairs{};
#pragma GCC unroll 8
      for (int64_t col = 0; col < kHalf; ++col) {
        int16_t pair = 0;
        if (first + col < outputs) {
          std::memcpy(&pair, filters + ((first + col) * kTaps + tap) * inputs + line / 2 * 2, 2);
        }
        pairs[col] = pair;
      }
      taps[tap] = reinterpret_cast<Shorts>(_mm256_cvtepi8_epi16(reinterpret_cast<__m128i>(pairs)));
    }
    Shorts across[3 * kIn];
    for (int64_t y = 0; y < 3; ++y) TransformFilter(taps + y * 3, 1, across + y * kIn, 1);
    for (int64_t x = 0; x < kIn; ++x) {
      TransformFilter(across + x, kIn, points + x * point_step + line, kIn * point_step);
    }
  }
  for (int64_t point = 0; point < kPoints; ++point) {
    std::memcpy(out + point * point_bytes, points + point * point_step, inputs * sizeof(Shorts));
  }
}

/// A tile's pixels, which are null in the padding.
using TilePixels = std::array<const uint8_t*, kPoints>;

template <class Width>
void PrepareTile(const TilePixels& pixels, const ConvInput& input, int64_t channels, int16_t* out,
                 int64_t point_stride) {
  using Shorts = typename Width::Shorts;
  constexpr int64_t kShorts = sizeof(Shorts) / sizeof(int16_t);
  const auto flip = static_cast<char>(UnsignedOffset(input.dtype));
  const auto zero_point = static_cast<int16_t>(input.zero_point + UnsignedOffset(input.dtype));
  for (int64_t channel = 0; channel < channels; channel += kShorts) {
    Shorts across[kPoints];
    for (int64_t y = 0; y < kIn; ++y) {
      Shorts line[kIn] = {};
#pragma GCC unroll 6
      for (int64_t x = 0; x < kIn; ++x) {
        const uint8_t* pixel = pixels[y * kIn + x];
        if (pixel != nullptr) Width::Widen(pixel + channel, flip, zero_point, line[x]);
      }
      TransformData(line, 1, across + y * kIn, 1);
    }
    for (int64_t x = 0; x < kIn; ++x) {
      TransformData(across + x, kIn, reinterpret_cast<Shorts*>(out + x * point_stride + channel),
                    kIn * point_stride / kShorts);
    }
  }
}

/// From one tile's products for one panel, whose points lie kPointSums apart, to its sums.
template <class Width, int64_t kPointSums>
void FinishTile(const int32_t* products, const int32_t* bias, int32_t* sums) {
  using Ints = typename Width::Ints;
  using Wrapping = typename Width::Wrapping;
  constexpr uint32_t kInverseOf9 = 0x38E38E39;
  static_assert(kInverseOf9 * 9 == 1);
  constexpr int64_t kInts = sizeof(Ints) / sizeof(int32_t);
  for (int64_t col = 0; col < kPanelCols; col += kInts) {
    Wrapping down[kOut * kIn];
    for (int64_t x = 0; x < kIn; ++x) {
      TransformSums(reinterpret_cast<const Wrapping*>(products + x * kPointSums + col),
                    kIn * kPointSums / kInts, down + x, kIn);
    }
    const Ints start = *reinterpret_cast<const Ints*>(bias + col);
    for (int64_t y = 0; y < kOut; ++y) {
      Wrapping line[kOut];
      TransformSums(down + y * kIn, 1, line, 1);
      for (int64_t x = 0; x < kOut; ++x) {
        *reinterpret_cast<Ints*>(sums + y * kLineSums + x * kSumBlockCols + col) =
            (reinterpret_cast<Ints>(line[x] * kInverseOf9) >> 6) + start;
      }
    }
  }
}

}  // namespace requant::kernel::x86::winograd

#endif
