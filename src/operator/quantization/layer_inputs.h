#pragma once

// The inputs of a quantized layer: where they are, what they must be, and what they mean.

#include "kernel/conv/integer_conv.h"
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

/// Sets what all layers with int8 weights share.
void DescribeIntegerLayer(Op& op, const Op& float_op);

/// Checks the shapes of the bias, and of its and the weight's ranges.
void ExpectParameterRanges(const Node& node, InputShapes& in);
/// Checks the types of data, weight and bias.
void RequireLayerTypes(const Node& node, const DTypes& in, const DTypes& data_types = kByteTypes);

/// Throws if a sum could overflow. In a LastUse of the weight, this uses it up.
kernel::Filter FilterOf(const Node& node, const Tensor& weight);

/// For a tensor with one range, or one for each channel.
inline Encoding ChannelEncoding(const Quantized& tensor, int64_t channel) {
  return tensor.encoding(tensor.min.size() == 1 ? 0 : channel);
}

/// 0 for a layer without one.
double RealBias(const OpCall& call, int64_t channel);

}  // namespace requant
