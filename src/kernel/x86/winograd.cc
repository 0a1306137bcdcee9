// A 3x3 convolution of stride 1 by Winograd's F(4x4, 3x3), in integers and bit for bit.
//
// A 6x6 tile d of the data and a filter g give a 4x4 tile of sums as A' ((G g G') . (B' d B)) A:
// 36 products in place of 144. G and A are scaled to whole numbers here, which makes the result 576
// times too large. Both factors fit int16. The sums wrap around in int32, and a multiplication by
// the inverse of 9 modulo 2^32 and a shift by 6 still give the true sum, if that is below 2^25.
//
// Each of the 36 points is a matrix product over the input channels, with widened panels
// (panels.h):
//
//   weights  | panel 0: point 0, point 1 .. point 35 | panel 1: .. |
//   data     | point 0: tile 0, tile 1 .. | point 1: .. |              each a row of int16 channels

#ifdef __x86_64__

#include <immintrin.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>
#include <utility>

#include "core/tasks.h"
#include "kernel/matmul/gemm_conv.h"
#include "kernel/x86/convolutions.h"

namespace requant::kernel::x86 {
namespace {

constexpr int64_t kIn = 6;
constexpr int64_t kOut = 4;
constexpr int64_t kPoints = kIn * kIn;
constexpr int64_t kLanes = 16;
constexpr int64_t kBlockTiles = 20;

/// From one point's products to the next. The odd cache line spreads them over the cache's sets.
constexpr int64_t kPointSums = (kBlockTiles + 1) * kPanelCols;
/// The sums of a block: a line for each of a tile's four rows.
constexpr int64_t kLineSums = kBlockTiles * kOut * kSumBlockCols;

using Shorts = int16_t __attribute__((vector_size(32), may_alias));
using BytePairs = int16_t __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(32), may_alias));
using Wrapping = uint32_t __attribute__((vector_size(32), may_alias));

// Each transform works on one line of a tile, whose elements lie `step` apart.

/// G
REQUANT_AVX2 inline void TransformFilter(const Shorts* g, int64_t step, Shorts* out,
                                         int64_t out_step) {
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
void RecoverFilter(const int16_t* points, int64_t step, int8_t* taps, int64_t tap_step) {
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

REQUANT_AVX2 inline void TransformData(const Shorts* d, int64_t step, Shorts* out,
                                       int64_t out_step) {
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
REQUANT_AVX2 inline void TransformSums(const Wrapping* m, int64_t step, Wrapping* out,
                                       int64_t out_step) {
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
REQUANT_AVX2 void PackPanels(const int8_t* filters, int64_t outputs, int64_t inputs, Shorts* out) {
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
    std::memcpy(out + point * inputs, points + point * point_step, inputs * sizeof(Shorts));
  }
}

/// `pixels` are the tile's, and null in the padding.
REQUANT_AVX2 void PrepareTile(const std::array<const uint8_t*, kPoints>& pixels,
                              const ConvInput& input, int64_t channels, int16_t* out,
                              int64_t point_stride) {
  const __m128i flip = _mm_set1_epi8(static_cast<char>(UnsignedOffset(input.dtype)));
  const auto zero_point = static_cast<int16_t>(input.zero_point + UnsignedOffset(input.dtype));
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    Shorts across[kPoints];
    for (int64_t y = 0; y < kIn; ++y) {
      Shorts line[kIn] = {};
      for (int64_t x = 0; x < kIn; ++x) {
        const uint8_t* pixel = pixels[y * kIn + x];
        if (pixel == nullptr) continue;
        const __m128i codes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(pixel + channel));
        line[x] =
            reinterpret_cast<Shorts>(_mm256_cvtepu8_epi16(_mm_xor_si128(codes, flip))) - zero_point;
      }
      TransformData(line, 1, across + y * kIn, 1);
    }
    for (int64_t x = 0; x < kIn; ++x) {
      TransformData(across + x, kIn, reinterpret_cast<Shorts*>(out + x * point_stride + channel),
                    kIn * point_stride / kLanes);
    }
  }
}

/// From one tile's products for one panel to its sums.
REQUANT_AVX2 void FinishTile(const int32_t* products, const int32_t* bias, int32_t* sums) {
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

/// The output as tiles, counted across, down and then by image.
struct Tiling {
  explicit Tiling(const Window& window)
      : across(CeilDiv(window.x.out, kOut)),
        down(CeilDiv(window.y.out, kOut)),
        count(window.batch * down * across) {}

  Pixel Corner(int64_t tile) const {
    return {tile / across / down, 0, tile / across % down * kOut, tile % across * kOut};
  }

  int64_t across;
  int64_t down;
  int64_t count;
};

class Winograd final : public IntegerConv {
 public:
  explicit Winograd(const Filter& filter)
      : inputs_(filter.group_inputs),
        outputs_(filter.out_channels),
        panels_(AllocateAligned(CeilDiv(outputs_, kPanelCols) * kPoints * panel_bytes())) {
    for (int64_t col = 0; col < outputs_; col += kPanelCols) {
      PackPanels(filter.row(col), outputs_ - col, inputs_,
                 reinterpret_cast<Shorts*>(PanelOf(col, 0)));
    }
  }

  std::string name(const Window& window) const override {
    return Pays(window) ? "avx2 winograd" : Direct().name(window);
  }

  size_t ScratchBytes(const Window& window) const override {
    return Pays(window) ? WorkerCount() * WorkerBytes() : Direct().ScratchBytes(window);
  }

  void Run(const Window& window, const ConvInput& input, const Epilogue& epilogue,
           std::byte* scratch) const override {
    if (!Pays(window)) return Direct().Run(window, input, epilogue, scratch);
    const int64_t tiles = Tiling(window).count;
    // Threads share out the columns where they can, since the weights are the larger part.
    const int64_t workers = WorkerCount();
    const int64_t col_blocks = CeilDiv(outputs_, kSumBlockCols);
    const int64_t col_parts = col_blocks % workers == 0 ? workers : 1;
    const int64_t part_blocks = col_blocks / col_parts;
    const int64_t least_blocks = RoundUp(CeilDiv(tiles, kBlockTiles), workers / col_parts);
    const int64_t block_tiles = CeilDiv(tiles, least_blocks);
    const int64_t blocks = CeilDiv(tiles, block_tiles);
    const int64_t task_work =
        block_tiles * kPoints * std::min(kSumBlockCols, outputs_) * inputs_ / 16;
    ShareTasks(col_blocks * blocks, GrainFor(task_work), [&](int worker) {
      auto* room = reinterpret_cast<int32_t*>(scratch + worker * WorkerBytes());
      return [&, room, prepared = int64_t{-1}](int64_t task) mutable {
        const int64_t strip = task / part_blocks;
        const int64_t first_tile = strip % blocks * block_tiles;
        const int64_t col = (strip / blocks * part_blocks + task % part_blocks) * kSumBlockCols;
        const Block block{window, first_tile, std::min(block_tiles, tiles - first_tile), room};
        if (std::exchange(prepared, first_tile) != first_tile) PrepareBlock(block, input);
        MultiplyBlock(block, epilogue, col, std::min(kSumBlockCols, outputs_ - col));
      };
    });
  }

 private:
  /// Some tiles, and a worker's memory for them.
  struct Block {
    const Window& window;
    int64_t first_tile;
    int64_t tiles;
    int32_t* sums;

    int32_t* products() const { return sums + kOut * kLineSums; }
    int16_t* data() const { return reinterpret_cast<int16_t*>(products() + kPoints * kPointSums); }
  };

  int64_t steps() const { return inputs_ / 2; }
  int64_t panel_bytes() const { return steps() * kPanelCols * kStepBytes; }
  std::byte* PanelOf(int64_t col, int64_t point) const {
    return panels_.get() + (col / kPanelCols * kPoints + point) * panel_bytes();
  }
  int64_t point_stride() const { return kBlockTiles * inputs_ + 2 * kLanes; }
  size_t WorkerBytes() const {
    return (kOut * kLineSums + kPoints * kPointSums) * sizeof(int32_t) +
           kPoints * point_stride() * sizeof(int16_t);
  }

  /// The weights are eight times as large, which only enough tiles, mostly inside the image, repay.
  bool Pays(const Window& window) const {
    constexpr int64_t kWeightsPerTile = 8192;
    const int64_t tiles = Tiling(window).count;
    const bool is_flat = window.z.in == 1 && window.z.out == 1 && window.z.pad == 0;
    return is_flat && tiles * kWeightsPerTile >= inputs_ * outputs_ &&
           tiles * kOut * kOut <= 2 * window.out_pixels();
  }

  /// Most programs never need it, so it is made on demand, from the transformed weights.
  const IntegerConv& Direct() const {
    std::call_once(has_direct_, [&] {
      Filter filter{1, outputs_, 9, inputs_, std::vector<int8_t>(outputs_ * 9 * inputs_)};
      for (int64_t i = 0; i < outputs_ * inputs_; ++i) {
        const int64_t output = i / inputs_;
        const int64_t input = i % inputs_;
        const int16_t* points = reinterpret_cast<const int16_t*>(PanelOf(output, 0)) +
                                (input / 2 * kPanelCols + output % kPanelCols) * 2 + input % 2;
        RecoverFilter(points, inputs_ * kPanelCols, &filter.weights[output * 9 * inputs_ + input],
                      inputs_);
      }
      direct_ = PackGemmConv(filter, ChooseMicroKernel(filter, Isa::kAvx2));
    });
    return *direct_;
  }

  void PrepareBlock(const Block& block, const ConvInput& input) const {
    const Window& window = block.window;
    for (int64_t tile = 0; tile < block.tiles; ++tile) {
      const Pixel corner = Tiling(window).Corner(block.first_tile + tile);
      std::array<const uint8_t*, kPoints> pixels{};
      for (int64_t y = 0; y < kIn; ++y) {
        const int64_t line = window.InputLine(corner, 0, y);
        for (int64_t x = 0; line >= 0 && x < kIn; ++x) {
          const int64_t column = window.x.InputAt(corner.x, x);
          if (window.x.Holds(column))
            pixels[y * kIn + x] =
                static_cast<const uint8_t*>(input.data) + (line + column) * inputs_;
        }
      }
      PrepareTile(pixels, input, inputs_, block.data() + tile * inputs_, point_stride());
    }
  }

  void MultiplyBlock(const Block& block, const Epilogue& epilogue, int64_t first_col,
                     int64_t cols) const {
    constexpr std::array<int32_t, kPanelCols> kZeros{};
    alignas(kAlignment) std::array<int32_t, kSumBlockCols> bias{};
    std::copy_n(epilogue.bias + first_col, cols, bias.begin());
    for (int64_t col = 0; col < cols; col += kPanelCols) {
      for (int64_t point = 0; point < kPoints; ++point) {
        kWidened.multiply({reinterpret_cast<const uint8_t*>(block.data() + point * point_stride()),
                           2 * inputs_, block.tiles, PanelOf(first_col + col, point), steps(),
                           kZeros.data(), block.products() + point * kPointSums, kPanelCols},
                          1);
      }
      for (int64_t tile = 0; tile < block.tiles; ++tile) {
        FinishTile(block.products() + tile * kPanelCols, &bias[col],
                   block.sums + tile * kOut * kSumBlockCols + col);
      }
    }
    // Tiles that lie side by side are finished together, a line at a time.
    const Window& window = block.window;
    for (int64_t tile = 0; tile < block.tiles;) {
      const Pixel corner = Tiling(window).Corner(block.first_tile + tile);
      const int64_t pixels = std::min(window.x.out - corner.x, (block.tiles - tile) * kOut);
      for (int64_t y = 0; y < std::min(kOut, window.y.out - corner.y); ++y) {
        const int64_t first_pixel =
            (corner.image * window.y.out + corner.y + y) * window.x.out + corner.x;
        epilogue.Finish({block.sums + y * kLineSums + tile * kOut * kSumBlockCols, kSumBlockCols,
                         first_pixel, pixels, first_col, cols});
      }
      tile += CeilDiv(pixels, kOut);
    }
  }

  int64_t inputs_;
  int64_t outputs_;
  std::shared_ptr<std::byte> panels_;
  mutable std::once_flag has_direct_;
  mutable std::unique_ptr<IntegerConv> direct_;
};

}  // namespace

std::unique_ptr<IntegerConv> TryPackWinograd(const Filter& filter, const Window& sliding) {
  const auto is_plain_3 = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  // Wider layers come late in a network, where images are too small to repay their weights.
  constexpr int64_t kMostWeights = int64_t{256} * 256;
  const bool suits = is_plain_3(sliding.x) && is_plain_3(sliding.y) && sliding.z.kernel == 1 &&
                     filter.groups == 1 && filter.group_inputs % kLanes == 0 &&
                     filter.group_inputs * filter.out_channels <= kMostWeights;
  if (!suits || SumBound(filter) >= int64_t{1} << 25) return nullptr;
  return std::make_unique<Winograd>(filter);
}

}  // namespace requant::kernel::x86

#endif
