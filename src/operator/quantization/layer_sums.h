#pragma once

// What the int32 sums of a quantized layer mean: their bias and their range, channel by channel.

#include "kernel/epilogue.h"
#include "operator/quantization/ranges.h"

namespace requant {

/// A bias may take half of int32, and the sum of products the other half.
constexpr int64_t kBiasLimit = int64_t{1} << 30;

/// Where a quantized layer's inputs are, in MXNet's order. The data is 0, the weight 1, a bias 2.
struct LayerPorts {
  explicit LayerPorts(const Node& node);

  int data_range() const { return has_bias ? 3 : 2; }
  int weight_range() const { return data_range() + 2; }
  int bias_range() const { return weight_range() + 2; }
  /// Only in a fused layer. Its range follows it.
  int residual() const { return has_bias ? 9 : 6; }

  bool has_bias;
};

/// Lives in memory that the caller provides.
class LayerSums {
 public:
  static size_t BytesFor(int64_t channels);
  /// Whether all the inputs that it reads have data.
  static bool IsKnown(const OpCall& call);

  /// `range_shape` holds one value for each channel.
  LayerSums(const OpCall& call, const Shape& range_shape, ScratchPieces& room);

  /// `sums` with the ranges that go with them.
  Quantized Of(const Tensor& sums) const { return {sums, min_, max_}; }
  /// With the bias set.
  const kernel::Epilogue& epilogue() const { return epilogue_; }

 private:
  Tensor min_;
  Tensor max_;
  kernel::Epilogue epilogue_;
};

}  // namespace requant
