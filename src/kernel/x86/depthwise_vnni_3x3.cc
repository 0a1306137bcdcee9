// The most common depthwise layer, 3x3 from uint8 to codes, without leaving the registers. As in
// depthwise_vnni.cc, the codes of a column are stacked for vpdpbusd. Unpacking leaves channel
// 16q + 4j + i of a block in lane 4q + i of vector j, and packing the results undoes that.

#ifdef __x86_64__

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "core/tasks.h"
#include "kernel/vectorized.h"
#include "kernel/x86/convolutions.h"
#include "kernel/x86/narrower.h"

namespace requant::kernel::x86 {
namespace {

constexpr int64_t kSide = 3;
constexpr int64_t kChannels = 64;
constexpr int kVectors = 4;

/// For each column of the window.
struct alignas(kAlignment) BlockWeights {
  int8_t stacks[kSide][kVectors][kChannels];
};

struct Vectors {
  __m512i of[kVectors];
};

/// 32 bits for each channel, in the lanes of its stack.
REQUANT_AVX512 inline Vectors InStackOrder(const void* values, uint64_t mask) {
  __m512i in[kVectors];
#pragma GCC unroll 4
  for (int i = 0; i < kVectors; ++i) {
    in[i] = _mm512_maskz_loadu_epi32(static_cast<__mmask16>(mask >> i * kIntLanes),
                                     static_cast<const int32_t*>(values) + i * kIntLanes);
  }
  const __m512i low = _mm512_shuffle_i32x4(in[0], in[1], 0x44);
  const __m512i high = _mm512_shuffle_i32x4(in[0], in[1], 0xEE);
  const __m512i next_low = _mm512_shuffle_i32x4(in[2], in[3], 0x44);
  const __m512i next_high = _mm512_shuffle_i32x4(in[2], in[3], 0xEE);
  return {_mm512_shuffle_i32x4(low, next_low, 0x88), _mm512_shuffle_i32x4(low, next_low, 0xDD),
          _mm512_shuffle_i32x4(high, next_high, 0x88), _mm512_shuffle_i32x4(high, next_high, 0xDD)};
}

/// One line of the output.
struct Line {
  std::array<const uint8_t*, kSide> inputs;
  uint8_t* out;
};

struct Layer {
  WindowAxis axis;
  int64_t channels;
  int64_t out_stride;
  uint8_t padding;
  const BlockWeights* weights;
  const int32_t* start;
  const float* factors;
  Encoding encoding;
};

template <int kStride>
REQUANT_AVX512_VNNI void ConvolveLines(const Layer& shared, const Line* lines, int64_t count,
                                       int64_t channel) {
  // Stores of bytes may alias anything but locals.
  const Layer layer = shared;
  const uint64_t mask = FirstLanes(layer.channels - channel);
  const Vectors start = InStackOrder(layer.start + channel, mask);
  const Vectors factors = InStackOrder(layer.factors + channel, mask);
  const Narrower512 narrower(layer.encoding);
  const BlockWeights& weights = layer.weights[channel / kChannels];
  const auto add = [&](Vectors sums, const Vectors& column, int tap) REQUANT_AVX512_VNNI {
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) {
      sums.of[j] =
          _mm512_dpbusd_epi32(sums.of[j], column.of[j], _mm512_load_si512(weights.stacks[tap][j]));
    }
    return sums;
  };
  for (int64_t index = 0; index < count; ++index) {
    const Line line = lines[index];
    const auto column_at = [&](int64_t x) REQUANT_AVX512 {
      if (static_cast<uint64_t>(x) >= static_cast<uint64_t>(layer.axis.in)) {
        const __m512i padding = _mm512_set1_epi8(static_cast<char>(layer.padding));
        return Vectors{padding, padding, padding, padding};
      }
      const int64_t at = x * layer.channels + channel;
      const __m512i top = _mm512_maskz_loadu_epi8(mask, line.inputs[0] + at);
      const __m512i middle = _mm512_maskz_loadu_epi8(mask, line.inputs[1] + at);
      const __m512i bottom = _mm512_maskz_loadu_epi8(mask, line.inputs[2] + at);
      const __m512i upper_low = _mm512_unpacklo_epi8(top, middle);
      const __m512i upper_high = _mm512_unpackhi_epi8(top, middle);
      const __m512i lower_low = _mm512_unpacklo_epi8(bottom, bottom);
      const __m512i lower_high = _mm512_unpackhi_epi8(bottom, bottom);
      return Vectors{_mm512_unpacklo_epi16(upper_low, lower_low),
                     _mm512_unpackhi_epi16(upper_low, lower_low),
                     _mm512_unpacklo_epi16(upper_high, lower_high),
                     _mm512_unpackhi_epi16(upper_high, lower_high)};
    };
    // The sums of the windows that have had one column, and two.
    int64_t x = -layer.axis.pad;
    Vectors begun = add(start, column_at(x++), 0);
    Vectors nearly_done{};
    if constexpr (kStride == 1) {
      const Vectors second = column_at(x++);
      nearly_done = add(begun, second, 1);
      begun = add(start, second, 0);
    }
    for (int64_t pixel = 0; pixel < layer.axis.out; ++pixel) {
      if constexpr (kStride == 2) nearly_done = add(begun, column_at(x++), 1);
      const Vectors column = column_at(x++);
      const Vectors sums = add(nearly_done, column, 2);
      if constexpr (kStride == 1) nearly_done = add(begun, column, 1);
      begun = add(start, column, 0);
      __m512 steps[kVectors];
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) {
        steps[j] = _mm512_cvtepi32_ps(sums.of[j]) * _mm512_castsi512_ps(factors.of[j]);
      }
      _mm512_mask_storeu_epi8(line.out + pixel * layer.out_stride + channel, mask,
                              narrower.PackedCodes(steps));
    }
  }
}

class VnniDepthwise3x3 final : public IntegerConv {
 public:
  VnniDepthwise3x3(const Filter& filter, std::unique_ptr<IntegerConv> general)
      : channels_(filter.out_channels),
        weight_sums_(RowSums(filter)),
        blocks_(CeilDiv(channels_, kChannels)),
        general_(std::move(general)) {
    for (int64_t channel = 0; channel < channels_; ++channel) {
      const int64_t lane = channel % kChannels / 16 * 4 + channel % 4;
      for (int64_t tap = 0; tap < filter.taps; ++tap) {
        blocks_[channel / kChannels].stacks[tap % kSide][channel % 16 / 4][4 * lane + tap / kSide] =
            filter.row(channel)[tap];
      }
    }
  }

  std::string name(const Window& window) const override { return general_->name(window) + " 3x3"; }

  size_t ScratchBytes(const Window& window) const override {
    return std::max(general_->ScratchBytes(window), StartBytes() + window.x.in * channels_);
  }

  void Run(const Window& window, const ConvInput& input, const Epilogue& epilogue,
           std::byte* scratch) const override {
    const bool only_rounds = epilogue.factors != nullptr && epilogue.scaling == nullptr &&
                             epilogue.then == nullptr && epilogue.residual.data == nullptr &&
                             epilogue.coarse_count == 0 && SizeOf(epilogue.out.dtype) == 1;
    if (!only_rounds || input.dtype != DType::kUint8 || window.out_pixels() == 0) {
      return general_->Run(window, input, epilogue, scratch);
    }
    auto* start = reinterpret_cast<int32_t*>(scratch);
    Vectorized([=, bias = epilogue.bias, zero_point = input.zero_point,
                weight_sums = weight_sums_.data(),
                cols = channels_] { StartSums(bias, zero_point, weight_sums, cols, start); });
    auto* padding = reinterpret_cast<uint8_t*>(scratch + StartBytes());
    std::memset(padding, input.zero_point, window.x.in * channels_);
    const Layer layer{
        window.x,       channels_, epilogue.out.row_stride, static_cast<uint8_t>(input.zero_point),
        blocks_.data(), start,     epilogue.factors,        epilogue.out.encoding};

    // Short lines go together, to repay the loading of a block's constants.
    constexpr int64_t kLeastPixels = 28;
    const int64_t all_lines = window.out_pixels() / window.x.out;
    const int64_t task_lines = CeilDiv(kLeastPixels, window.x.out);
    const auto convolve = window.x.stride == 1 ? ConvolveLines<1> : ConvolveLines<2>;
    const auto run_task = [&](int64_t task) {
      std::array<Line, kLeastPixels> lines;
      const int64_t count = std::min(task_lines, all_lines - task * task_lines);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t first_pixel = (task * task_lines + i) * window.x.out;
        const Pixel pixel = window.PixelAt(first_pixel);
        for (int64_t tap = 0; tap < kSide; ++tap) {
          const int64_t first = window.InputLine(pixel, 0, tap);
          lines[i].inputs[tap] =
              first < 0 ? padding : static_cast<const uint8_t*>(input.data) + first * channels_;
        }
        lines[i].out = static_cast<uint8_t*>(epilogue.out.data) + first_pixel * layer.out_stride;
      }
      for (int64_t channel = 0; channel < channels_; channel += kChannels) {
        convolve(layer, lines.data(), count, channel);
      }
    };
    ShareTasks(CeilDiv(all_lines, task_lines), GrainFor(task_lines * window.x.out * channels_ / 2),
               [&](int /*worker*/) { return run_task; });
  }

 private:
  size_t StartBytes() const { return RoundUp(channels_, kPanelCols) * sizeof(int32_t); }

  int64_t channels_;
  std::vector<int32_t> weight_sums_;
  std::vector<BlockWeights> blocks_;
  std::unique_ptr<IntegerConv> general_;
};

}  // namespace

std::unique_ptr<IntegerConv> TryPackVnniDepthwise3x3(const Filter& filter, const Window& sliding) {
  // Fewer channels would leave most of a vector unused.
  if (!IsPlain3x3(sliding) || filter.out_channels < kChannels / 2) return nullptr;
  return std::make_unique<VnniDepthwise3x3>(filter,
                                            TryPackVnniDepthwise(filter, sliding, DType::kUint8));
}

}  // namespace requant::kernel::x86

#endif
