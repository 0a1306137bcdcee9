// A depthwise convolution, 16 channels and two taps at a time, in int16 and so exact for any
// weights. Its data is uint8 or int16. Interleaving two taps' data yields the channels in the order
// below, and so are the weights packed, as int16, for each block of 16 channels and each pair of
// taps (t, u):
//
//   | t0 u0 t1 u1 t2 u2 t3 u3 | t8 u8 .. t11 u11 | t4 u4 .. t7 u7 | t12 u12 .. t15 u15 |
//
// An odd last tap is paired with zeros.

#ifdef __x86_64__

#include <immintrin.h>

#include <algorithm>
#include <cstring>

#include "core/memory.h"
#include "kernel/x86/convolutions.h"

namespace requant::kernel::x86 {
namespace {

constexpr int64_t kLanes = 16;
constexpr int kTilePixels = 3;
/// The sums that are finished together fill a quarter of the first-level cache.
constexpr int64_t kBlockSums = 2048;

/// Output pixels of one line whose taps all advance by the same step.
template <class Code>
struct PixelRun {
  const Code* const* taps;
  int64_t pairs;
  int64_t pixels;
  int64_t step;
  int64_t padded_channels;
  const int16_t* weights;
  const int32_t* start;
  int32_t* sums;
};

REQUANT_AVX2 inline __m256i LoadWidened(const uint8_t* codes) {
  return _mm256_cvtepu8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(codes)));
}

REQUANT_AVX2 inline __m256i LoadWidened(const int16_t* codes) {
  return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(codes));
}

/// Several pixels share each load of a pointer and of weights.
template <int kPixels, class Code>
REQUANT_AVX2 __attribute__((always_inline)) inline void SumPixels(
    const PixelRun<Code>& run, int64_t pairs, int64_t first, int64_t channel,
    const __m256i* weights, __m256i start_low, __m256i start_high) {
  __m256i low[kPixels];
  __m256i high[kPixels];
  for (int i = 0; i < kPixels; ++i) {
    low[i] = start_low;
    high[i] = start_high;
  }
#pragma GCC unroll 1
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const Code* ts = run.taps[2 * pair] + first * run.step + channel;
    const Code* us = run.taps[2 * pair + 1] + first * run.step + channel;
    for (int i = 0; i < kPixels; ++i) {
      const __m256i t = LoadWidened(ts + i * run.step);
      const __m256i u = LoadWidened(us + i * run.step);
      low[i] = _mm256_add_epi32(low[i],
                                _mm256_madd_epi16(_mm256_unpacklo_epi16(t, u), weights[2 * pair]));
      high[i] = _mm256_add_epi32(
          high[i], _mm256_madd_epi16(_mm256_unpackhi_epi16(t, u), weights[2 * pair + 1]));
    }
  }
  for (int i = 0; i < kPixels; ++i) {
    auto* out = reinterpret_cast<__m256i*>(run.sums + (first + i) * run.padded_channels + channel);
    out[0] = _mm256_permute2x128_si256(low[i], high[i], 0x20);
    out[1] = _mm256_permute2x128_si256(low[i], high[i], 0x31);
  }
}

template <class Code>
REQUANT_AVX2 void SumRun(const PixelRun<Code> run) {
  const int64_t pairs = run.pairs;
  for (int64_t channel = 0; channel < run.padded_channels; channel += kLanes) {
    const auto* weights = reinterpret_cast<const __m256i*>(run.weights + channel * 2 * pairs);
    const auto* start = reinterpret_cast<const __m256i*>(run.start + channel);
    const __m256i start_low = _mm256_permute2x128_si256(start[0], start[1], 0x20);
    const __m256i start_high = _mm256_permute2x128_si256(start[0], start[1], 0x31);
    int64_t pixel = 0;
    for (; pixel + kTilePixels <= run.pixels; pixel += kTilePixels) {
      SumPixels<kTilePixels>(run, pairs, pixel, channel, weights, start_low, start_high);
    }
    for (; pixel < run.pixels; ++pixel) {
      SumPixels<1>(run, pairs, pixel, channel, weights, start_low, start_high);
    }
  }
}

template <class Code>
class Depthwise final : public IntegerConv {
 public:
  explicit Depthwise(const Filter& filter)
      : channels_(filter.out_channels),
        padded_channels_(RoundUp(channels_, kLanes)),
        pairs_(CeilDiv<int64_t>(filter.taps, 2)),
        block_pixels_(RoundUp<int64_t>(CeilDiv(kBlockSums, padded_channels_), kTilePixels)),
        weight_sums_(RowSums(filter)),
        weights_(AllocateAligned(padded_channels_ * 2 * pairs_ * sizeof(int16_t))) {
    auto* packed = reinterpret_cast<int16_t*>(weights_.get());
    std::fill_n(packed, padded_channels_ * 2 * pairs_, 0);
    for (int64_t channel = 0; channel < channels_; ++channel) {
      const int64_t lane = channel % kLanes;
      const int64_t place = lane % 4 + (lane & 8) / 2 + (lane & 4) * 2;
      for (int64_t tap = 0; tap < filter.taps; ++tap) {
        const int64_t line = channel / kLanes * pairs_ + tap / 2;
        packed[(line * kLanes + place) * 2 + tap % 2] = int16_t{filter.row(channel)[tap]};
      }
    }
  }

  std::string name(const Window& /*window*/) const override { return "avx2 depthwise"; }

  size_t ScratchBytes(const Window& window) const override {
    return StartBytes() + PaddingBytes(window) + WorkerCount() * WorkerBytes() +
           (window.in_pixels() * channels_ + kLanes) * sizeof(Code);
  }

  void Run(const Window& window, const ConvInput& input, const Epilogue& epilogue,
           std::byte* scratch) const override {
    if (window.out_pixels() == 0) return;
    auto* start = reinterpret_cast<int32_t*>(scratch);
    auto* padding = reinterpret_cast<Code*>(scratch + StartBytes());
    std::byte* worker_room = scratch + StartBytes() + PaddingBytes(window);
    const int32_t zero_point = input.zero_point + UnsignedOffset(input.dtype);
    std::fill_n(start, padded_channels_, 0);
    for (int64_t channel = 0; channel < channels_; ++channel) {
      start[channel] = StartOfSum(epilogue.bias[channel], zero_point, weight_sums_[channel]);
    }
    std::memset(padding, zero_point, PaddingBytes(window));
    auto* copy = reinterpret_cast<Code*>(worker_room + WorkerCount() * WorkerBytes());
    const Source source{Readable(input, window.in_pixels() * channels_, copy), padding, start};

    const int64_t lines = window.out_pixels() / window.x.out;
    ParallelFor(lines, GrainFor(window.x.out * channels_ * 2),
                [&](int64_t begin, int64_t end, int worker) {
                  for (int64_t line = begin; line < end; ++line) {
                    RunLine(window, source, epilogue, line * window.x.out,
                            worker_room + worker * WorkerBytes());
                  }
                });
  }

 private:
  struct Source {
    const Code* data;
    const Code* padding;  ///< Stands in for a line outside the image.
    const int32_t* start;
  };

  /// Whole vectors would be read past the end of an odd count of channels.
  const uint8_t* Readable(const ConvInput& input, int64_t count, uint8_t* copy) const {
    return UnsignedCodes(input, count, copy, channels_ != padded_channels_);
  }
  const int16_t* Readable(const ConvInput& input, int64_t count, int16_t* copy) const {
    const auto* codes = static_cast<const int16_t*>(input.data);
    if (channels_ == padded_channels_) return codes;
    std::copy_n(codes, count, copy);
    return copy;
  }

  size_t StartBytes() const { return padded_channels_ * sizeof(int32_t); }
  size_t PaddingBytes(const Window& window) const {
    return Aligned((window.x.in * channels_ + padded_channels_) * sizeof(Code));
  }
  size_t SumBytes() const { return block_pixels_ * padded_channels_ * sizeof(int32_t); }
  size_t WorkerBytes() const { return SumBytes() + Aligned(2 * pairs_ * sizeof(Code*)); }

  void PointAtTaps(const Window& window, const Source& source, const Pixel& pixel,
                   const Code** taps) const {
    taps[2 * pairs_ - 1] = source.padding;
    for (int64_t tap_z = 0; tap_z < window.z.kernel; ++tap_z) {
      for (int64_t tap_y = 0; tap_y < window.y.kernel; ++tap_y) {
        const int64_t line = window.InputLine(pixel, tap_z, tap_y);
        for (int64_t tap_x = 0; tap_x < window.x.kernel; ++tap_x) {
          const int64_t x = window.x.InputAt(pixel.x, tap_x);
          const bool inside = line >= 0 && window.x.Holds(x);
          *taps++ = inside ? source.data + (line + x) * channels_ : source.padding;
        }
      }
    }
  }

  void RunLine(const Window& window, const Source& source, const Epilogue& epilogue,
               int64_t first_pixel, std::byte* room) const {
    auto* sums = reinterpret_cast<int32_t*>(room);
    auto* taps = reinterpret_cast<const Code**>(room + SumBytes());
    const WindowAxis& axis = window.x;
    Pixel pixel = window.PixelAt(first_pixel);
    while (pixel.x < axis.out) {
      const int64_t first_x = pixel.x;
      const int64_t end_x = std::min(axis.out, first_x + block_pixels_);
      while (pixel.x < end_x) {
        // Between the left and the right border, one set of pointers serves many pixels.
        const int64_t pixels = std::min(end_x - pixel.x, axis.AlikeFrom(pixel.x));
        PointAtTaps(window, source, pixel, taps);
        SumRun<Code>({taps, pairs_, pixels, axis.stride * channels_, padded_channels_,
                      reinterpret_cast<const int16_t*>(weights_.get()), source.start,
                      sums + (pixel.x - first_x) * padded_channels_});
        pixel.x += pixels;
      }
      epilogue.Finish(
          {sums, padded_channels_, first_pixel + first_x, end_x - first_x, 0, channels_});
    }
  }

  int64_t channels_;
  int64_t padded_channels_;
  int64_t pairs_;
  int64_t block_pixels_;
  std::vector<int32_t> weight_sums_;
  std::shared_ptr<std::byte> weights_;
};

}  // namespace

const uint8_t* UnsignedCodes(const ConvInput& input, int64_t count, uint8_t* room,
                             bool always_copies) {
  const auto* codes = static_cast<const uint8_t*>(input.data);
  const auto flip = static_cast<uint8_t>(UnsignedOffset(input.dtype));
  if (flip == 0 && !always_copies) return codes;
  ParallelFor(count, 8 * GrainFor(1), [=](int64_t begin, int64_t end, int) {
    std::transform(codes + begin, codes + end, room + begin,
                   [flip](uint8_t code) { return code ^ flip; });
  });
  return room;
}

std::unique_ptr<IntegerConv> PackDepthwise(const Filter& filter) {
  return std::make_unique<Depthwise<uint8_t>>(filter);
}

std::unique_ptr<IntegerConv> PackInt16Depthwise(const Filter& filter) {
  return std::make_unique<Depthwise<int16_t>>(filter);
}

}  // namespace requant::kernel::x86

#endif
