#include "io/mxnet/stock_kernels.h"

namespace requant::mxnet {

bool HasInt8Kernel(const Node& node) { return node.Is("Convolution") || node.Is("FullyConnected"); }

bool GivesFloat(const Node& product) { return !product.Is("Convolution"); }

WeightGrid GridOf(const Node& layer, const WeightMatrix& /*matrix*/, DType data) {
  // A file holds the codes of a fully connected layer, but only floats for a convolution.
  if (!layer.Is("_contrib_quantized_conv")) return {true};
  return {false, data == DType::kInt8 ? kHalvedTop : INT8_MAX, true};
}

}  // namespace requant::mxnet
