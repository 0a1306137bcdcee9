#include "operator/quantization/layer_sums.h"

namespace requant {
namespace {

/// Quantizing widens the weights to make room for the bias. It cannot for a range that comes at run
/// time, and another tool may not have: then the sums get coarser steps, by this power of two.
int ShiftToFit(double bias_steps) {
  return std::abs(bias_steps) < kBiasLimit ? 0 : std::ilogb(bias_steps / kBiasLimit) + 1;
}

}  // namespace

size_t LayerSums::BytesFor(int64_t channels) {
  return 3 * ScratchPieces::BytesFor<float>(channels) +
         ScratchPieces::BytesFor<kernel::CoarseChannel>(channels);
}

bool LayerSums::IsKnown(const OpCall& call) {
  return std::all_of(call.in.begin() + 2, call.in.begin() + LayerPorts(call.node).residual(),
                     [](const Tensor& input) { return input.has_data(); });
}

LayerSums::LayerSums(const OpCall& call, const Shape& range_shape, ScratchPieces& room)
    : min_(room.TakeTensor<float>(range_shape)), max_(room.TakeTensor<float>(range_shape)) {
  const int64_t channels = range_shape.size();
  auto* bias = room.Take<int32_t>(channels);
  auto* coarse = room.Take<kernel::CoarseChannel>(channels);
  epilogue_.bias = bias;
  epilogue_.coarse = coarse;

  const LayerPorts ports(call.node);
  const double data_scale = Quantized::In(call, 0, ports.data_range()).encoding().scale;
  const Quantized weight = Quantized::In(call, 1, ports.weight_range());
  const auto scale_of = [&](int64_t channel) {
    return data_scale * ChannelEncoding(weight, channel).scale;
  };
  const auto bias_steps = [&](int64_t channel) {
    return RealBias(call, channel) / scale_of(channel);
  };
  // With one range for the weight, the sums have one too, so all channels are equally coarse.
  int least_shift = 0;
  for (int64_t channel = 0; channel < channels && weight.min.size() == 1; ++channel) {
    least_shift = std::max(least_shift, ShiftToFit(bias_steps(channel)));
  }
  for (int64_t channel = 0; channel < channels; ++channel) {
    double scale = scale_of(channel);
    const double steps = bias_steps(channel);
    const int shift = std::max(least_shift, ShiftToFit(steps));
    bias[channel] = static_cast<int32_t>(std::nearbyint(std::ldexp(steps, -shift)));
    if (shift > 0) {
      coarse[epilogue_.coarse_count++] = {channel, shift, std::exchange(bias[channel], 0)};
      scale = std::ldexp(scale, shift);
    }
    const Range range = SymmetricRange(scale, DType::kInt32);
    if (!std::isfinite(range.max)) {
      Fail(
          "the bias or the weights of channel {} are too large for a float32 range. Exclude this "
          "node",
          channel);
    }
    min_.data<float>()[channel] = range.min;
    max_.data<float>()[channel] = range.max;
  }
}

}  // namespace requant
