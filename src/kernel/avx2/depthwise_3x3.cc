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
#include "kernel/avx2/convolutions.h"
#include "requant/plugin/parallel.h"

namespace requant::kernel::avx2 {
namespace {

constexpr int64_t kSide = 3;
constexpr int64_t kChannels = 32;
constexpr int kVectors = 4;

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

/// In assembly, or the compiler would copy all the taps to the stack.
REQUANT_AVX2 inline __m256i Products(__m256i column, const Taps& taps) {
  __m256i data;
  __m256i products;
  asm volatile(
      "vpxor %[flips], %[column], %[data]\n"
      "vmovdqa %[sizes], %[products]\n"
      "vpmaddubsw %[data], %[products], %[products]"
      : [data] "=&x"(data), [products] "=x"(products)
      : [column] "x"(column), [flips] "m"(taps.flips), [sizes] "m"(taps.sizes));
  return _mm256_madd_epi16(products, _mm256_set1_epi16(1));
}

REQUANT_AVX2 inline __m256i Add(__m256i sums, __m256i column, const Taps& taps) {
  return _mm256_add_epi32(sums, Products(column, taps));
}

/// Puts two of the four vectors in order, and adds their starts.
REQUANT_AVX2 inline void Store(__m256i a, __m256i b, const int32_t* start, int32_t* sums) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(sums),
                      _mm256_add_epi32(_mm256_permute2x128_si256(a, b, 0x20), Load(start)));
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(sums + 16),
                      _mm256_add_epi32(_mm256_permute2x128_si256(a, b, 0x31), Load(start + 16)));
}

template <int kStride>
REQUANT_AVX2 void SumRun(const Line& shared_run, int64_t channel, const BlockTaps& taps) {
  const Line run = shared_run;
  // The sums of the windows that have had one column, and two.
  __m256i begun[kVectors];
  __m256i halfway[kVectors];
  int64_t x = run.first_x;
  const Column first = ColumnAt(run, channel, x++);
#pragma GCC unroll 4
  for (int j = 0; j < kVectors; ++j) begun[j] = Products(first.vectors[j], taps[j][0]);
  const auto take_middle = [&]() REQUANT_AVX2 {
    const Column middle = ColumnAt(run, channel, x++);
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) {
      halfway[j] = Add(begun[j], middle.vectors[j], taps[j][1]);
      if (kStride == 1) begun[j] = Products(middle.vectors[j], taps[j][0]);
    }
  };
  if (kStride == 1) take_middle();
  int32_t* sums = run.sums + channel;
  for (int64_t pixel = 0; pixel < run.pixels; ++pixel, sums += run.channels) {
    if (kStride == 2) take_middle();
    const Column last = ColumnAt(run, channel, x++);
    __m256i done[kVectors];
#pragma GCC unroll 4
    for (int64_t j = 0; j < kVectors; ++j) {
      done[j] = Add(halfway[j], last.vectors[j], taps[j][2]);
      if (kStride == 1) halfway[j] = Add(begun[j], last.vectors[j], taps[j][1]);
      begun[j] = Products(last.vectors[j], taps[j][0]);
      if (j % 2 == 0) continue;
      Store(done[j - 1], done[j], run.start + channel + 4 * (j - 1), sums + 4 * (j - 1));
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
    const int64_t most = std::max<int64_t>(4096 / channels_, 14);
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
        epilogue.Finish({run.sums + col, channels_, first_pixel + x, run.pixels, col,
                         FirstChannel(end - 1) + kChannels - col});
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
  const bool suits = sliding.z.kernel == 1 && sliding.y.kernel == kSide &&
                     sliding.x.kernel == kSide && sliding.x.dilation == 1 &&
                     sliding.x.stride <= 2 && filter.out_channels >= kChannels;
  return suits ? std::make_unique<Depthwise3x3>(filter) : nullptr;
}

}  // namespace requant::kernel::avx2

#endif
