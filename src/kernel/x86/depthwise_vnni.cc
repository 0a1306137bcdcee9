// A depthwise convolution, with vpdpbusd or vpdpwssd. The codes that lie above one another in
// four lines of the window, or in two for int16, are first *stacked* in 32 bits. One product then
// takes a stack of 16 channels through those taps, and a stack serves every window that holds it.
//
//   stacks   | layer 0: column 0, column 1 .. | layer 1: .. |      each a row of channels
//   weights  | 16 channels: layer 0: tap 0, tap 1 .. | layer 1: .. | the next 16: .. |

#ifdef __x86_64__

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "core/memory.h"
#include "core/tasks.h"
#include "kernel/vectorized.h"
#include "kernel/x86/avx512.h"
#include "kernel/x86/convolutions.h"

namespace requant::kernel::x86 {
namespace {

constexpr int64_t kLanes = kIntLanes;
constexpr int64_t kTilePixels = 8;
/// A block's sums take a third of the first-level cache.
constexpr int64_t kBlockSums = 3584;

template <class Code>
constexpr int64_t kHeight = kStepBytes / sizeof(Code);

/// Rows of codes in some lines, and where their stacks go. Strides count elements.
template <class Code>
struct Stacking {
  std::array<const Code*, kHeight<Code>> lines;
  int64_t rows;
  int64_t cols;
  int64_t from_stride;
  uint8_t flip;
  uint32_t* stacks;
  int64_t to_stride;
};

/// Writes whole vectors, and so up to 63 stacks past a row. The last line repeats from `kLines` on.
template <int kLines>
REQUANT_AVX512 void Stack(const Stacking<uint8_t>& shared) {
  const Stacking<uint8_t> work = shared;
  const __m512i flip = _mm512_set1_epi8(static_cast<char>(work.flip));
  for (int64_t col = 0; col < work.cols; col += 4 * kLanes) {
    const __mmask64 mask = FirstLanes(work.cols - col);
    for (int64_t row = 0; row < work.rows; ++row) {
      __m512i lines[4];
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        if (i >= kLines) {
          lines[i] = lines[i - 1];
          continue;
        }
        const __m512i codes =
            _mm512_maskz_loadu_epi8(mask, work.lines[i] + row * work.from_stride + col);
        lines[i] = _mm512_permutexvar_epi32(TransposedQuarters(), codes ^ flip);
      }
      const __m512i upper_low = _mm512_unpacklo_epi8(lines[0], lines[1]);
      const __m512i upper_high = _mm512_unpackhi_epi8(lines[0], lines[1]);
      const __m512i lower_low = _mm512_unpacklo_epi8(lines[2], lines[3]);
      const __m512i lower_high = _mm512_unpackhi_epi8(lines[2], lines[3]);
      uint32_t* to = work.stacks + row * work.to_stride + col;
      _mm512_storeu_si512(to, _mm512_unpacklo_epi16(upper_low, lower_low));
      _mm512_storeu_si512(to + kLanes, _mm512_unpackhi_epi16(upper_low, lower_low));
      _mm512_storeu_si512(to + 2 * kLanes, _mm512_unpacklo_epi16(upper_high, lower_high));
      _mm512_storeu_si512(to + 3 * kLanes, _mm512_unpackhi_epi16(upper_high, lower_high));
    }
  }
}

void Stack(const Stacking<uint8_t>& work, int64_t lines) {
  constexpr std::array kByLines{Stack<1>, Stack<2>, Stack<3>, Stack<4>};
  kByLines[lines - 1](work);
}

REQUANT_AVX512 void Stack(const Stacking<int16_t>& shared, int64_t /*lines*/) {
  const Stacking<int16_t> work = shared;
  const __m512i halves_apart = _mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7);
  for (int64_t col = 0; col < work.cols; col += 2 * kLanes) {
    const auto mask = static_cast<__mmask32>(FirstLanes(work.cols - col));
    for (int64_t row = 0; row < work.rows; ++row) {
      const int64_t at = row * work.from_stride + col;
      const __m512i upper = _mm512_permutexvar_epi64(
          halves_apart, _mm512_maskz_loadu_epi16(mask, work.lines[0] + at));
      const __m512i lower = _mm512_permutexvar_epi64(
          halves_apart, _mm512_maskz_loadu_epi16(mask, work.lines[1] + at));
      uint32_t* to = work.stacks + row * work.to_stride + col;
      _mm512_storeu_si512(to, _mm512_unpacklo_epi16(upper, lower));
      _mm512_storeu_si512(to + kLanes, _mm512_unpackhi_epi16(upper, lower));
    }
  }
}

/// Some output pixels of one line, by some channels.
struct Windows {
  const uint32_t* stacks;
  int64_t pixel_step;
  const int64_t* tap_offsets;
  int64_t taps;
  const uint32_t* weights;
  const int32_t* start;
  int64_t cols;
  int32_t* sums;
  int64_t sums_stride;
};

template <class Code, int kPixels>
REQUANT_AVX512_VNNI void SumTiles(const Windows& shared, const TileRun& run) {
  if constexpr (kPixels > 1) {
    if (run.height < kPixels) return SumTiles<Code, kPixels - 1>(shared, run);
  }
  const Windows work = shared;
  const int64_t end = run.first_row + run.count * kPixels;
  for (int64_t pixel = run.first_row; pixel < end; pixel += kPixels) {
    const uint32_t* weights = work.weights;
    for (int64_t col = 0; col < work.cols; col += kLanes) {
      __m512i sums[kPixels];
#pragma GCC unroll 8
      for (__m512i& sum : sums) sum = _mm512_loadu_si512(work.start + col);
      for (int64_t tap = 0; tap < work.taps; ++tap, weights += kLanes) {
        const __m512i weight = _mm512_load_si512(weights);
        const uint32_t* stacks =
            work.stacks + pixel * work.pixel_step + col + work.tap_offsets[tap];
#pragma GCC unroll 8
        for (int i = 0; i < kPixels; ++i) {
          const __m512i data = _mm512_loadu_si512(stacks + i * work.pixel_step);
          // Around the intrinsics, GCC would copy each sum from register to register.
          // NOLINTNEXTLINE(bugprone-branch-clone): the check does not read assembly.
          if constexpr (sizeof(Code) == 1) {
            asm("vpdpbusd %2, %1, %0" : "+v"(sums[i]) : "v"(data), "v"(weight));
          } else {
            asm("vpdpwssd %2, %1, %0" : "+v"(sums[i]) : "v"(data), "v"(weight));
          }
        }
      }
#pragma GCC unroll 8
      for (int i = 0; i < kPixels; ++i) {
        _mm512_store_si512(work.sums + (pixel + i) * work.sums_stride + col, sums[i]);
      }
    }
  }
}

template <class Code>
class VnniDepthwise final : public IntegerConv {
 public:
  VnniDepthwise(const Filter& filter, const Window& sliding)
      : channels_(filter.out_channels),
        block_cols_(channels_ % kWideCols == 0 || channels_ > kMostCols ? kWideCols : channels_),
        lines_(filter.taps / sliding.x.kernel),
        layers_(CeilDiv(lines_, kHeight<Code>)),
        taps_(layers_ * sliding.x.kernel),
        weight_sums_(RowSums(filter)),
        weights_(AllocateAligned(WeightBytes())) {
    using Weight = std::make_signed_t<Code>;
    auto* packed = reinterpret_cast<Weight*>(weights_.get());
    std::memset(packed, 0, WeightBytes());
    const int64_t width = sliding.x.kernel;
    for (int64_t channel = 0; channel < channels_; ++channel) {
      for (int64_t line = 0; line < lines_; ++line) {
        const int64_t first_tap = channel / kLanes * taps_ + line / kHeight<Code> * width;
        for (int64_t x = 0; x < width; ++x) {
          const int64_t stack = (first_tap + x) * kLanes + channel % kLanes;
          packed[stack * kHeight<Code> + line % kHeight<Code>] =
              Weight{filter.row(channel)[line * width + x]};
        }
      }
    }
  }

  std::string name(const Window& /*window*/) const override { return "avx512_vnni depthwise"; }

  size_t ScratchBytes(const Window& window) const override {
    return StartBytes() + PaddingBytes(window) + OffsetBytes() +
           WorkerCount() * WorkerBytes(window.x);
  }

  void Run(const Window& window, const ConvInput& input, const Epilogue& epilogue,
           std::byte* scratch) const override {
    if (window.out_pixels() == 0) return;
    auto* start = reinterpret_cast<int32_t*>(scratch);
    auto* padding = reinterpret_cast<Code*>(scratch += StartBytes());
    auto* tap_offsets = reinterpret_cast<int64_t*>(scratch += PaddingBytes(window));
    scratch += OffsetBytes();
    const int32_t zero_point = input.zero_point + UnsignedOffset(input.dtype);
    Vectorized([=, bias = epilogue.bias, weight_sums = weight_sums_.data(), cols = channels_] {
      StartSums(bias, zero_point, weight_sums, cols, start);
    });
    std::memset(padding, input.zero_point, PaddingBytes(window));
    const WindowAxis& axis = window.x;
    for (int64_t tap = 0; tap < taps_; ++tap) {
      tap_offsets[tap] =
          tap / axis.kernel * LayerStacks(axis) + tap % axis.kernel * axis.dilation * block_cols_;
    }
    const Source source{window, input, padding, tap_offsets, start};

    // A block is a run of pixels, or as many whole lines as fit.
    const int64_t run_pixels = RunPixels(axis);
    const int64_t runs = CeilDiv(axis.out, run_pixels);
    const int64_t lines = window.out_pixels() / axis.out;
    const int64_t block_lines =
        runs > 1 ? 1 : std::min(MostPixels() / axis.out, CeilDiv<int64_t>(lines, WorkerCount()));
    const int64_t task_work = block_lines * run_pixels * channels_ / 2;
    ShareTasks(CeilDiv(lines, block_lines) * runs, GrainFor(task_work), [&](int worker) {
      auto* sums = reinterpret_cast<int32_t*>(scratch + worker * WorkerBytes(axis));
      return [&, sums](int64_t task) {
        const int64_t line = task / runs * block_lines;
        const int64_t x = task % runs * run_pixels;
        const int64_t pixels =
            std::min(block_lines, lines - line) * std::min(run_pixels, axis.out - x);
        const Pixel first = window.PixelAt(line * axis.out + x);
        for (int64_t col = 0; col < channels_; col += block_cols_) {
          const SumBlock block{sums,   sums_stride(), line * axis.out + x,
                               pixels, col,           std::min(block_cols_, channels_ - col)};
          SumBlockOf(source, first, block);
          epilogue.Finish(block);
        }
      };
    });
  }

 private:
  /// Many channels are taken in blocks of kWideCols. Few stay together, so that a line is one row.
  static constexpr int64_t kWideCols = 64;
  static constexpr int64_t kMostCols = 160;

  struct Source {
    const Window& window;
    const ConvInput& input;
    const Code* padding;  ///< Stands in for a line outside the image.
    const int64_t* tap_offsets;
    const int32_t* start;
  };

  int64_t sums_stride() const { return RoundUp(block_cols_, kLanes); }
  int64_t MostPixels() const { return kBlockSums / sums_stride(); }
  int64_t RunPixels(const WindowAxis& axis) const {
    const int64_t pixels = std::max<int64_t>(axis.out, 1);
    return CeilDiv(pixels, CeilDiv(pixels, CeilDiv(MostPixels(), axis.stride)));
  }
  int64_t RunColumns(const WindowAxis& axis) const {
    return (RunPixels(axis) - 1) * axis.stride + axis.span();
  }
  /// With room for what Stack writes past the end.
  int64_t LayerStacks(const WindowAxis& axis) const {
    return RoundUp(RunColumns(axis) * block_cols_, kLanes) + kWideCols;
  }
  size_t WeightBytes() const { return RoundUp(channels_, kLanes) * taps_ * kStepBytes; }
  size_t StartBytes() const { return RoundUp(channels_, kLanes) * sizeof(int32_t); }
  size_t PaddingBytes(const Window& window) const {
    return Aligned(std::min(window.x.in, RunColumns(window.x)) * channels_ * sizeof(Code));
  }
  size_t OffsetBytes() const { return Aligned(taps_ * sizeof(int64_t)); }
  size_t WorkerBytes(const WindowAxis& axis) const {
    return (kBlockSums + layers_ * LayerStacks(axis)) * sizeof(int32_t);
  }

  /// The stacks under `count` windows from `pixel` on.
  REQUANT_AVX512 void StackRun(const Source& source, const Pixel& pixel, int64_t count,
                               const SumBlock& block, int64_t layer, uint32_t* stacks) const {
    const Window& window = source.window;
    const int64_t first = window.x.InputAt(pixel.x, 0);
    const int64_t columns = (count - 1) * window.x.stride + window.x.span();
    const int64_t begin = std::clamp<int64_t>(-first, 0, columns);
    const int64_t end = std::clamp(window.x.in - first, begin, columns);
    const auto flip = static_cast<uint8_t>(UnsignedOffset(source.input.dtype));
    const __m512i padding = _mm512_set1_epi8(static_cast<char>(source.input.zero_point + flip));
    const auto pad = [&](int64_t from, int64_t to) REQUANT_AVX512 {
      for (int64_t i = from * block_cols_; i < to * block_cols_; i += kLanes) {
        _mm512_storeu_si512(stacks + i, padding);
      }
    };
    pad(0, begin);
    if (begin < end) {
      Stacking<Code> work{
          {}, end - begin, block.cols, channels_, flip, stacks + begin * block_cols_, block_cols_};
      if (block_cols_ == channels_) work.cols *= std::exchange(work.rows, 1);
      const int64_t lines = std::min(kHeight<Code>, lines_ - layer * kHeight<Code>);
      work.lines.fill(source.padding);
      for (int64_t i = 0; i < lines; ++i) {
        const auto tap = static_cast<uint32_t>(layer * kHeight<Code> + i);
        const auto height = static_cast<uint32_t>(window.y.kernel);
        const int64_t line = window.InputLine(pixel, tap / height, tap % height);
        if (line < 0) continue;
        work.lines[i] = static_cast<const Code*>(source.input.data) +
                        (line + first + begin) * channels_ + block.first_col;
      }
      Stack(work, lines);
    }
    pad(end, columns);
  }

  void SumBlockOf(const Source& source, Pixel pixel, const SumBlock& block) const {
    const WindowAxis& axis = source.window.x;
    auto* stacks = reinterpret_cast<uint32_t*>(block.sums + kBlockSums);
    Windows work{stacks,
                 axis.stride * block_cols_,
                 source.tap_offsets,
                 taps_,
                 reinterpret_cast<const uint32_t*>(weights_.get()) + block.first_col * taps_,
                 source.start + block.first_col,
                 block.cols,
                 block.sums,
                 block.stride};
    const int64_t count = std::min(block.rows, axis.out - pixel.x);
    for (int64_t row = 0; row < block.rows; row += count, work.sums += count * block.stride) {
      for (int64_t layer = 0; layer < layers_; ++layer) {
        StackRun(source, pixel, count, block, layer,
                 stacks + source.tap_offsets[layer * axis.kernel]);
      }
      ForEachTileRun<kTilePixels>(
          count, [&](const TileRun& run) { SumTiles<Code, kTilePixels>(work, run); });
      pixel.x += count - 1;
      source.window.Advance(pixel);
    }
  }

  int64_t channels_;
  int64_t block_cols_;
  int64_t lines_;
  int64_t layers_;
  int64_t taps_;  ///< The products of a window: one for each layer and column.
  std::vector<int32_t> weight_sums_;
  std::shared_ptr<std::byte> weights_;
};

}  // namespace

std::unique_ptr<IntegerConv> TryPackVnniDepthwise(const Filter& filter, const Window& sliding,
                                                  DType data) {
  // The columns between taps and between windows are stacked too, for nothing.
  if (sliding.x.dilation > 8 || sliding.x.stride > 4) return nullptr;
  if (data == DType::kInt16) return std::make_unique<VnniDepthwise<int16_t>>(filter, sliding);
  return std::make_unique<VnniDepthwise<uint8_t>>(filter, sliding);
}

}  // namespace requant::kernel::x86

#endif
