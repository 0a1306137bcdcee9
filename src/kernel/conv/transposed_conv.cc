// Input i and tap k of a transposed convolution meet at output i * stride + k * dilation - pad. So
// the outputs that lie a stride apart share their taps, and are a plain convolution with those.

#include <algorithm>
#include <numeric>

#include "core/memory.h"
#include "kernel/conv/integer_conv.h"
#include "requant/plugin/format.h"

namespace requant::kernel {
namespace {

/// The outputs of one axis at which (output + pad) % stride is `remainder`.
struct AxisPhase {
  AxisPhase() = default;
  AxisPhase(const WindowAxis& axis, int64_t phase) : remainder(phase) {
    for (int64_t tap = axis.kernel - 1; tap >= 0; --tap) {
      if (tap * axis.dilation % axis.stride == remainder) taps.push_back(tap);
    }
    if (taps.empty()) taps.push_back(kNoTap);
  }

  int64_t FirstOutput(const WindowAxis& axis) const {
    return ((remainder - axis.pad) % axis.stride + axis.stride) % axis.stride;
  }

  WindowAxis AsPlain(const WindowAxis& axis) const {
    const int64_t first = FirstOutput(axis);
    const int64_t last_tap = std::max<int64_t>(taps.front(), 0);
    return {axis.in,
            CeilDiv(std::max<int64_t>(axis.out - first, 0), axis.stride),
            static_cast<int64_t>(taps.size()),
            1,
            axis.dilation / std::gcd(axis.dilation, axis.stride),
            (last_tap * axis.dilation - first - axis.pad) / axis.stride};
  }

  /// Stands for a weight of zero, where a phase has only the bias.
  static constexpr int64_t kNoTap = -1;
  int64_t remainder = 0;
  std::vector<int64_t> taps;  ///< In the order of the inputs that they meet.
};

struct Phase {
  Window AsPlain(const Window& window) const {
    return {window.batch, z.AsPlain(window.z), y.AsPlain(window.y), x.AsPlain(window.x)};
  }

  AxisPhase z, y, x;
  std::unique_ptr<IntegerConv> conv;
};

Filter FilterOf(const Phase& phase, const Filter& whole, const Window& window) {
  const auto taps =
      static_cast<int64_t>(phase.z.taps.size() * phase.y.taps.size() * phase.x.taps.size());
  Filter part{whole.groups, whole.out_channels, taps, whole.group_inputs, {}};
  part.weights.resize(part.out_channels * part.depth());
  int8_t* next = part.weights.data();
  for (int64_t channel = 0; channel < whole.out_channels; ++channel) {
    for (const int64_t z : phase.z.taps) {
      for (const int64_t y : phase.y.taps) {
        for (const int64_t x : phase.x.taps) {
          const int64_t tap = (z * window.y.kernel + y) * window.x.kernel + x;
          if (std::min({z, y, x}) != AxisPhase::kNoTap) {
            std::copy_n(whole.row(channel) + tap * whole.group_inputs, whole.group_inputs, next);
          }
          next += whole.group_inputs;
        }
      }
    }
  }
  return part;
}

class TransposedConv final : public IntegerConv {
 public:
  TransposedConv(const Filter& filter, const Window& window, Isa isa)
      : channels_(filter.out_channels) {
    constexpr int64_t kMaxPhases = 65536;
    const int64_t count = Shape{window.z.stride, window.y.stride, window.x.stride}.size();
    if (count > kMaxPhases) {
      Fail("the strides multiply to more than {}. Exclude this node", kMaxPhases);
    }
    for (int64_t index = 0; index < count; ++index) {
      Phase phase{{window.z, index / window.x.stride / window.y.stride},
                  {window.y, index / window.x.stride % window.y.stride},
                  {window.x, index % window.x.stride},
                  nullptr};
      phase.conv = PackConv(FilterOf(phase, filter, window), phase.AsPlain(window), isa);
      phases_.push_back(std::move(phase));
    }
  }

  std::string name(const Window& window) const override {
    return phases_[0].conv->name(phases_[0].AsPlain(window)) + ", by phase";
  }

  size_t ScratchBytes(const Window& window) const override {
    size_t most = 0;
    for (const Phase& phase : phases_) {
      const Window plain = phase.AsPlain(window);
      most = std::max(most, ResultBytes(plain) + phase.conv->ScratchBytes(plain));
    }
    return most;
  }

  void Run(const Window& window, const ConvInput& input, const Epilogue& epilogue,
           std::byte* scratch) const override {
    const auto element_bytes = static_cast<int64_t>(SizeOf(epilogue.out.dtype));
    const Shape whole = Strides({window.batch, window.z.out, window.y.out, window.x.out, channels_},
                                Layout::kRowMajor);
    const Shape spread{whole[0], whole[1] * window.z.stride, whole[2] * window.y.stride,
                       whole[3] * window.x.stride, 1};
    Epilogue into_scratch = epilogue;
    into_scratch.out.data = scratch;
    for (const Phase& phase : phases_) {
      const Window plain = phase.AsPlain(window);
      if (plain.out_pixels() == 0) continue;
      phase.conv->Run(plain, input, into_scratch, scratch + ResultBytes(plain));
      const Shape shape{plain.batch, plain.z.out, plain.y.out, plain.x.out, channels_};
      const int64_t first = phase.z.FirstOutput(window.z) * whole[1] +
                            phase.y.FirstOutput(window.y) * whole[2] +
                            phase.x.FirstOutput(window.x) * whole[3];
      CopyStrided(shape, element_bytes, {scratch, Strides(shape, Layout::kRowMajor)},
                  {static_cast<std::byte*>(epilogue.out.data) + first * element_bytes, spread});
    }
  }

 private:
  size_t ResultBytes(const Window& plain) const {
    return Aligned(plain.out_pixels() * channels_ * sizeof(int32_t));
  }

  int64_t channels_;
  std::vector<Phase> phases_;
};

}  // namespace

std::unique_ptr<IntegerConv> PackTransposedConv(const Filter& filter, const Window& window,
                                                Isa isa) {
  return std::make_unique<TransposedConv>(filter, window, isa);
}

}  // namespace requant::kernel
