// A layer with few output channels would leave most of a vector unused. So some neighbouring
// outputs become one pixel of that many times the channels, under a window that covers them all.
// With three taps and two outputs at once:
//
//   output 0 | w0 w1 w2 0  |
//   output 1 | 0  w0 w1 w2 |

#include <algorithm>
#include <cstring>

#include "core/memory.h"
#include "kernel/conv/integer_conv.h"
#include "requant/plugin/parallel.h"

namespace requant::kernel {
namespace {

constexpr int64_t kVectorChannels = 16;

WindowAxis Joined(WindowAxis axis, int64_t pixels) {
  axis.kernel += (pixels - 1) * axis.stride;
  axis.stride *= pixels;
  axis.out = CeilDiv(axis.out, pixels);
  return axis;
}

Filter Joined(const Filter& filter, const WindowAxis& axis, int64_t pixels) {
  const int64_t lines = filter.taps / axis.kernel;
  const int64_t line_weights = axis.kernel * filter.group_inputs;
  const int64_t joined_taps = Joined(axis, pixels).kernel;
  Filter joined{1, pixels * filter.out_channels, lines * joined_taps, filter.group_inputs, {}};
  joined.weights.resize(joined.out_channels * joined.depth());
  for (int64_t row = 0; row < joined.out_channels; ++row) {
    const int64_t first_tap = row * joined.taps + row / filter.out_channels * axis.stride;
    for (int64_t line = 0; line < lines; ++line) {
      std::copy_n(filter.row(row % filter.out_channels) + line * line_weights, line_weights,
                  &joined.weights[(first_tap + line * joined_taps) * filter.group_inputs]);
    }
  }
  return joined;
}

class ThinConv final : public IntegerConv {
 public:
  ThinConv(const Filter& filter, const Window& sliding, int64_t pixels, Isa isa)
      : channels_(filter.out_channels),
        pixels_(pixels),
        joined_(PackConv(Joined(filter, sliding.x, pixels), JoinedWindow(sliding), isa)) {}

  std::string name(const Window& window) const override {
    return joined_->name(JoinedWindow(window)) + ", thin";
  }

  size_t ScratchBytes(const Window& window) const override {
    return BiasBytes() + SumBytes(window) + joined_->ScratchBytes(JoinedWindow(window));
  }

  void Run(const Window& window, const ConvInput& input, const Epilogue& epilogue,
           std::byte* scratch) const override {
    if (window.out_pixels() == 0) return;
    auto* bias = reinterpret_cast<int32_t*>(scratch);
    auto* sums = reinterpret_cast<int32_t*>(scratch + BiasBytes());
    for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
      std::copy_n(epilogue.bias, channels_, bias + pixel * channels_);
    }
    Epilogue into_sums;
    into_sums.bias = bias;
    into_sums.out = {sums, DType::kInt32, pixels_ * channels_, {}};
    const Window joined = JoinedWindow(window);
    joined_->Run(joined, input, into_sums, scratch + BiasBytes() + SumBytes(window));

    // A line's last joined pixel may reach past its end.
    const int64_t width = window.x.out;
    const int64_t line_sums = joined.x.out * pixels_ * channels_;
    ParallelFor(
        window.out_pixels() / width, GrainFor(line_sums / 4), [&](int64_t begin, int64_t end, int) {
          const int64_t lines = width % pixels_ == 0 ? end - begin : 1;
          for (int64_t line = begin; line < end; line += lines) {
            epilogue.Finish(
                {sums + line * line_sums, channels_, line * width, lines * width, 0, channels_});
          }
        });
  }

 private:
  Window JoinedWindow(Window window) const {
    window.x = Joined(window.x, pixels_);
    return window;
  }
  size_t BiasBytes() const { return Aligned(pixels_ * channels_ * sizeof(int32_t)); }
  size_t SumBytes(const Window& window) const {
    return Aligned(JoinedWindow(window).out_pixels() * pixels_ * channels_ * sizeof(int32_t));
  }

  int64_t channels_;
  int64_t pixels_;
  std::unique_ptr<IntegerConv> joined_;
};

}  // namespace

std::unique_ptr<IntegerConv> TryPackThinConv(const Filter& filter, const Window& sliding, Isa isa) {
  const int64_t pixels = kVectorChannels / std::max<int64_t>(filter.out_channels, 1);
  // Windows that do not overlap have no taps to share.
  const bool suits = pixels > 1 && filter.out_channels > 0 && filter.groups == 1 &&
                     sliding.x.dilation == 1 && sliding.x.kernel > sliding.x.stride;
  return suits ? std::make_unique<ThinConv>(filter, sliding, pixels, isa) : nullptr;
}

}  // namespace requant::kernel
