// Each lane has a channel of its own, so the compiler vectorizes these loops as they are.

#include "kernel/simd/depthwise.h"

#include <algorithm>
#include <vector>

#include "core/tasks.h"

namespace requant::kernel::simd {
namespace {

constexpr int64_t kBlockPixels = 8;

template <class Code>
void AddTap(const Code* codes, int32_t zero_point, const int8_t* weights, int64_t channels,
            int32_t* __restrict sums) {
  for (int64_t channel = 0; channel < channels; ++channel) {
    sums[channel] += static_cast<int16_t>(codes[channel] - zero_point) * weights[channel];
  }
}

class PortableDepthwise final : public IntegerConv {
 public:
  explicit PortableDepthwise(const Filter& filter)
      : channels_(filter.groups), weights_(filter.taps * channels_) {
    for (int64_t i = 0; i < filter.taps * channels_; ++i) {
      weights_[i] = filter.row(i % channels_)[i / channels_];
    }
  }

  std::string name(const Window& /*window*/) const override { return "portable depthwise"; }

  size_t ScratchBytes(const Window& /*window*/) const override {
    return WorkerCount() * WorkerBytes();
  }

  void Run(const Window& window, const ConvInput& input, const Epilogue& epilogue,
           std::byte* scratch) const override {
    auto add = &PortableDepthwise::AddWindow<uint8_t>;
    if (input.dtype == DType::kInt8) add = &PortableDepthwise::AddWindow<int8_t>;
    if (input.dtype == DType::kInt16) add = &PortableDepthwise::AddWindow<int16_t>;
    const int64_t blocks = CeilDiv(window.out_pixels(), kBlockPixels);
    ShareTasks(blocks, GrainFor(kBlockPixels * channels_), [&](int worker) {
      return
          [&, sums = reinterpret_cast<int32_t*>(scratch + worker * WorkerBytes())](int64_t block) {
            const int64_t first = block * kBlockPixels;
            const int64_t rows = std::min(kBlockPixels, window.out_pixels() - first);
            Pixel pixel = window.PixelAt(first);
            for (int64_t row = 0; row < rows; ++row, window.Advance(pixel)) {
              std::copy_n(epilogue.bias, channels_, sums + row * channels_);
              (this->*add)(window, input, pixel, sums + row * channels_);
            }
            epilogue.Finish({sums, channels_, first, rows, 0, channels_});
          };
    });
  }

 private:
  size_t WorkerBytes() const { return Aligned(kBlockPixels * channels_ * sizeof(int32_t)); }

  template <class Code>
  void AddWindow(const Window& window, const ConvInput& input, const Pixel& pixel,
                 int32_t* sums) const {
    const int8_t* weights = weights_.data();
    for (int64_t tap_z = 0; tap_z < window.z.kernel; ++tap_z) {
      for (int64_t tap_y = 0; tap_y < window.y.kernel; ++tap_y) {
        const int64_t line = window.InputLine(pixel, tap_z, tap_y);
        for (int64_t tap_x = 0; tap_x < window.x.kernel; ++tap_x, weights += channels_) {
          const int64_t x = window.x.InputAt(pixel.x, tap_x);
          if (line < 0 || !window.x.Holds(x)) continue;
          AddTap(static_cast<const Code*>(input.data) + (line + x) * channels_, input.zero_point,
                 weights, channels_, sums);
        }
      }
    }
  }

  int64_t channels_;
  std::vector<int8_t> weights_;  ///< A line of channels for each tap.
};

}  // namespace

std::unique_ptr<IntegerConv> PackDepthwise(const Filter& filter) {
  return std::make_unique<PortableDepthwise>(filter);
}

}  // namespace requant::kernel::simd
