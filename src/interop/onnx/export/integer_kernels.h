#pragma once

// What ONNX Runtime and OpenVINO both run in integers on a CPU.

#include "graph_pass/quantize/nearest_codes.h"
#include "operator/nn/weight_matrix.h"

namespace requant::onnx {

/// Between integer kernels, any other operator costs the same whether or not it is rounded.
bool HasInt8Kernel(const Node& node);

/// With ranges by row. Only a product with weights can be scaled row by row afterwards.
bool HasRowKernel(const Node& node);

/// ONNX Runtime's integer convolution writes only codes.
bool GivesFloat(const Node& product);

/// Weights with which neither runtime saturates on AVX2.
WeightGrid GridOf(const Node& layer, const WeightMatrix& matrix, DType data);

}  // namespace requant::onnx
