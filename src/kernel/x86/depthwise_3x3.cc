// A depthwise convolution with three lines of three taps, 32 channels at a time. The three bytes of
// a column are put side by side once, and serve all the windows that hold that column.
//
// vpmaddubsw cannot saturate here, whatever the weights, since the two sides trade places. Its
// unsigned side is |w|. Its signed side is q - 128, or for a negative weight 127 - q: one XOR.
//
// Interleaving yields four vectors, with the channels 4j to 4j + 3 and 16 + 4j to 19 + 4j in vector
// j. For each 32 channels, each of those vectors and each column of the window, a Taps is packed:
//
//   sizes | w(line 0) w(line 1) w(line 2) 0 | .. for 8 channels
//   flips | likewise

#ifdef __x86_64__

#include <immintrin.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/memory.h"
#include "kernel/x86/convolutions.h"
#include "requant/plugin/parallel.h"

namespace requant::kernel::x86 {
namespace {

constexpr int64_t kSide = 3;
constexpr int64_t kChannels = 32;
constexpr int kVectors = 4;
constexpr int64_t kMostPixels = 56;

struct alignas(kAlignment) Taps {
  std::array<uint8_t, kChannels> sizes;
  std::array<uint8_t, kChannels> flips;
};
using BlockTaps = std::array<std::array<Taps, kSide>, kVectors>;

/// Some output pixels of one line.
struct Line {
  std::array<const uint8_t*, kSide> lines;
  int64_t channels;
  int64_t width;
  int64_t first_x;  ///< The first window's first input.
  int64_t pixels;
  uint8_t padding;
  const int32_t* start;
  int32_t* sums;
};

struct Column {
  __m256i vectors[kVectors];
};

REQUANT_AVX2 inline __m256i Load(const void* data) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(data));
}

REQUANT_AVX2 inline Column ColumnAt(const Line& run, int64_t channel, int64_t x) {
  if (static_cast<uint64_t>(x) >= static_cast<uint64_t>(run.width)) {
    const __m256i padding = _mm256_set1_epi8(static_cast<char>(run.padding));
    return {padding, padding, padding, padding};
  }
  const int64_t offset = x * run.channels + channel;
  const __m256i top = Load(run.lines[0] + offset);
  const __m256i middle = Load(run.lines[1] + offset);
  const __m256i bottom = Load(run.lines[2] + offset);
  const __m256i upper_low = _mm256_unpacklo_epi8(top, middle);
  const __m256i upper_high = _mm256_unpackhi_epi8(top, middle);
  const __m256i lower_low = _mm256_unpacklo_epi8(bottom, bottom);
  const __m256i lower_high = _mm256_unpackhi_epi8(bottom, bottom);
  return {_mm256_unpacklo_epi16(upper_low, lower_low), _mm256_unpackhi_epi16(upper_low, lower_low),
          _mm256_unpacklo_epi16(upper_high, lower_high),
          _mm256_unpackhi_epi16(upper_high, lower_high)};
}

REQUANT_AVX2 inline __m256i Widened(__m256i pairs) {
  return _mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

/// In three plain loops, since one that keeps all of a window in registers runs out of them.
template <int kStride>
REQUANT_AVX2 void SumRun(const Line& shared_run, int64_t channel, const BlockTaps& taps) {
  const Line run = shared_run;
  std::array<Column, kMostPixels * kStride + kSide> columns;
  for (int64_t i = 0; i < (run.pixels - 1) * kStride + kSide; ++i) {
    columns[i] = ColumnAt(run, channel, run.first_x + i);
  }
  for (int64_t j = 0; j < kVectors; ++j) {
    const std::array<Taps, kSide>& own = taps[j];
    const __m256i sizes[]{Load(&own[0].sizes), Load(&own[1].sizes), Load(&own[2].sizes)};
    const __m256i flips[]{Load(&own[0].flips), Load(&own[1].flips), Load(&own[2].flips)};
    const auto* starts = reinterpret_cast<const __m128i*>(run.start + channel) + j;
    const __m256i start = _mm256_loadu2_m128i(starts + kVectors, starts);
    int32_t* sums = run.sums + channel + 4 * j;
    for (int64_t pixel = 0; pixel < run.pixels; ++pixel, sums += run.channels) {
      const auto product = [&](int tap) REQUANT_AVX2 {
        const __m256i data = columns[pixel * kStride + tap].vectors[j] ^ flips[tap];
        return Widened(_mm256_maddubs_epi16(sizes[tap], data));
      };
      const __m256i sum = _mm256_add_epi32(_mm256_add_epi32(product(0), product(1)),
                                           _mm256_add_epi32(product(2), start));
      _mm256_storeu2_m128i(reinterpret_cast<__m128i*>(sums) + kVectors,
                           reinterpret_cast<__m128i*>(sums), sum);
    }
  }
}

class Depthwise3x3 final : public IntegerConv {
 public:
  explicit Depthwise3x3(const Filter& filter)
      : channels_(filter.out_channels),
        weight_sums_(RowSums(filter)),
        offsets_(channels_),
        blocks_(CeilDiv(channels_, kChannels)) {
    for (int64_t channel = 0; channel < channels_; ++channel) {
      std::for_each_n(filter.row(channel), filter.taps,
                      [&](int w) { offsets_[channel] += w * (w < 0 ? 127 : 128); });
    }
    for (int64_t i = 0; i < static_cast<int64_t>(blocks_.size()) * kChannels; ++i) {
      const int64_t lane = i % kChannels;
      const int8_t* weights = filter.row(FirstChannel(i / kChannels) + lane);
      for (int64_t tap = 0; tap < filter.taps; ++tap) {
        Taps& taps = blocks_[i / kChannels][lane % 16 / 4][tap % kSide];
        const int64_t place = lane / 16 * 16 + lane % 4 * 4 + tap / kSide;
        taps.sizes[place] = static_cast<uint8_t>(std::abs(weights[tap]));
        taps.flips[place] = weights[tap] < 0 ? 0x7F : 0x80;
      }
    }
  }

  std::string name(const Window& /*window*/) const override { return "avx2 depthwise 3x3"; }

  size_t ScratchBytes(const Window& window) const override {
    return StartBytes() + Aligned(window.x.in * channels_) + WorkerCount() * SumBytes(window) +
           window.in_pixels() * channels_;
  }

  void Run(const Window& window, const ConvInput& input, const Epilogue& epilogue,
           std::byte* scratch) const override {
    if (window.out_pixels() == 0) return;
    const int32_t zero_point = input.zero_point + UnsignedOffset(input.dtype);
    auto* start = reinterpret_cast<int32_t*>(scratch);
    for (int64_t channel = 0; channel < channels_; ++channel) {
      start[channel] = StartOfSum(epilogue.bias[channel], 1,
                                  zero_point * weight_sums_[channel] - offsets_[channel]);
    }
    auto* padding = reinterpret_cast<uint8_t*>(scratch + StartBytes());
    std::memset(padding, zero_point, window.x.in * channels_);
    uint8_t* room = padding + Aligned(window.x.in * channels_);
    const uint8_t* codes = UnsignedCodes(input, window.in_pixels() * channels_,
                                         room + WorkerCount() * SumBytes(window));

    const int64_t lines = window.out_pixels() / window.x.out;
    ParallelFor(
        lines, GrainFor(window.x.out * channels_), [&](int64_t begin, int64_t end, int worker) {
          Line run{{},          channels_,
                   window.x.in, 0,
                   0,           static_cast<uint8_t>(zero_point),
                   start,       reinterpret_cast<int32_t*>(room + worker * SumBytes(window))};
          for (int64_t line = begin; line < end; ++line) {
            const Pixel pixel = window.PixelAt(line * window.x.out);
            for (int64_t tap = 0; tap < kSide; ++tap) {
              const int64_t first = window.InputLine(pixel, 0, tap);
              run.lines[tap] = first < 0 ? padding : codes + first * channels_;
            }
            RunLine(window.x, run, epilogue, line * window.x.out);
          }
        });
  }

 private:
  /// The last block overlaps the one before.
  int64_t FirstChannel(int64_t block) const {
    return std::min(block * kChannels, channels_ - kChannels);
  }
  /// Their sums take about half of the first-level cache. Fewer than 14 would share too few
  /// columns.
  int64_t RunPixels(const WindowAxis& axis) const {
    const int64_t most = std::clamp<int64_t>(4096 / channels_, 14, kMostPixels);
    return CeilDiv(axis.out, CeilDiv(std::max<int64_t>(axis.out, 1), most));
  }
  size_t StartBytes() const { return Aligned(channels_ * sizeof(int32_t)); }
  size_t SumBytes(const Window& window) const {
    return Aligned(RunPixels(window.x) * channels_ * sizeof(int32_t));
  }

  void RunLine(const WindowAxis& axis, Line& run, const Epilogue& epilogue,
               int64_t first_pixel) const {
    constexpr int64_t kFinishedBlocks = 8;
    const auto sum_run = axis.stride == 1 ? SumRun<1> : SumRun<2>;
    const auto blocks = static_cast<int64_t>(blocks_.size());
    const int64_t most = RunPixels(axis);
    for (int64_t x = 0; x < axis.out; x += most) {
      run.first_x = axis.InputAt(x, 0);
      run.pixels = std::min(most, axis.out - x);
      for (int64_t first = 0; first < blocks; first += kFinishedBlocks) {
        const int64_t end = std::min(first + kFinishedBlocks, blocks);
        for (int64_t i = first; i < end; ++i) sum_run(run, FirstChannel(i), blocks_[i]);
        const int64_t col = FirstChannel(first);
        // No channel may be finished twice, since the result may take the residual's place.
        const int64_t stop = end == blocks ? channels_ : FirstChannel(end);
        epilogue.Finish({run.sums + col, channels_, first_pixel + x, run.pixels, col, stop - col});
      }
    }
  }

  int64_t channels_;
  std::vector<int32_t> weight_sums_;
  /// What the flips take from each channel's sum.
  std::vector<int32_t> offsets_;
  std::vector<BlockTaps> blocks_;
};

}  // namespace

std::unique_ptr<IntegerConv> TryPackDepthwise3x3(const Filter& filter, const Window& sliding) {
  const bool suits = IsPlain3x3(sliding) && filter.out_channels >= kChannels;
  return suits ? std::make_unique<Depthwise3x3>(filter) : nullptr;
}

}  // namespace requant::kernel::x86

#endif
