#include <utility>

#include "core/memory.h"
#include "kernel/conv/integer_conv.h"

namespace requant::kernel::reference {
namespace {

class PlainConv final : public IntegerConv {
 public:
  explicit PlainConv(Filter filter) : filter_(std::move(filter)) {}

  std::string name(const Window& /*window*/) const override { return "scalar"; }

  size_t ScratchBytes(const Window& /*window*/) const override {
    return WorkerCount() * filter_.out_channels * sizeof(int32_t);
  }

  void Run(const Window& window, const ConvInput& input, const Epilogue& epilogue,
           std::byte* scratch) const override {
    const int64_t channels = filter_.out_channels;
    const auto sum =
        input.dtype == DType::kInt8 ? &PlainConv::Sum<int8_t> : &PlainConv::Sum<uint8_t>;
    ParallelFor(window.out_pixels(), GrainFor(channels * filter_.depth()),
                [&](int64_t begin, int64_t end, int worker) {
                  int32_t* sums = reinterpret_cast<int32_t*>(scratch) + worker * channels;
                  for (int64_t index = begin; index < end; ++index) {
                    const Pixel pixel = window.PixelAt(index);
                    for (int64_t channel = 0; channel < channels; ++channel) {
                      sums[channel] =
                          epilogue.bias[channel] + (this->*sum)(window, input, pixel, channel);
                    }
                    epilogue.Finish({sums, channels, index, 1, 0, channels});
                  }
                });
  }

 private:
  template <class Code>
  int32_t Sum(const Window& window, const ConvInput& input, const Pixel& pixel,
              int64_t channel) const {
    const int64_t inputs = filter_.group_inputs;
    const Code* group =
        static_cast<const Code*>(input.data) + channel / filter_.group_outputs() * inputs;
    const int8_t* weights = filter_.row(channel);
    int32_t sum = 0;
    for (int64_t tap_z = 0; tap_z < window.z.kernel; ++tap_z) {
      for (int64_t tap_y = 0; tap_y < window.y.kernel; ++tap_y) {
        const int64_t line = window.InputLine(pixel, tap_z, tap_y);
        for (int64_t tap_x = 0; tap_x < window.x.kernel; ++tap_x, weights += inputs) {
          const int64_t x = window.x.InputAt(pixel.x, tap_x);
          if (line < 0 || !window.x.Holds(x)) continue;
          const Code* codes = group + (line + x) * filter_.in_channels();
          for (int64_t i = 0; i < inputs; ++i) {
            sum += static_cast<int16_t>(codes[i] - input.zero_point) * weights[i];
          }
        }
      }
    }
    return sum;
  }

  Filter filter_;
};

}  // namespace

std::unique_ptr<IntegerConv> PackConv(Filter filter) {
  return std::make_unique<PlainConv>(std::move(filter));
}

}  // namespace requant::kernel::reference
