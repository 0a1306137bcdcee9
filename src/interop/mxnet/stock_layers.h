#pragma once

// Quantized layers as the fused operators of stock MXNet 1.9.1.

#include "interop/mxnet/stock_builder.h"
#include "operator/quantization/ranges.h"

namespace requant::mxnet {

/// A quantized layer, fused or not, with its operands.
struct LayerCall {
  const Node& node;
  Value& data;
  Quantized weight;
  std::optional<Tensor> bias;  ///< In float.
  Value* residual;
  Value out;  ///< How the result is rounded.
};

/// `slope` is that of a leaky ReLU which comes before the rounding.
Value AddConvolution(StockBuilder& file, LayerCall layer, std::optional<float> slope);
Value AddFullyConnected(StockBuilder& file, LayerCall layer);

}  // namespace requant::mxnet
