#pragma once

// What the int32 sums of a quantized layer mean: their bias and their range, channel by channel.

#include "kernel/conv/epilogue.h"
#include "operator/quantization/layer_inputs.h"

namespace requant {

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
