#include "interop/onnx/export/integer_kernels.h"

#include "kernel/conv/integer_conv.h"

namespace requant::onnx {

bool HasInt8Kernel(const Node& node) { return !node.Is("Deconvolution"); }

bool HasRowKernel(const Node& node) { return node.Is("FullyConnected") || node.Is("Embedding"); }

bool GivesFloat(const Node& product) { return !product.Is("Convolution"); }

WeightGrid GridOf(const Node& /*layer*/, const WeightMatrix& matrix, DType /*data*/) {
  if (kernel::IsDepthwise(matrix.groups(), matrix.group_inputs(), matrix.rows())) return {};
  // ONNX Runtime forms pairs along a row, and OpenVINO anew for each tap. With an odd number of
  // channels those are different pairs, so then any two weights must keep the bound.
  const bool pairs_differ =
      matrix.taps() > 1 && matrix.group_inputs() > 1 && matrix.group_inputs() % 2 == 1;
  return {true, pairs_differ ? kernel::kPairBound / 2 : INT8_MAX};
}

}  // namespace requant::onnx
