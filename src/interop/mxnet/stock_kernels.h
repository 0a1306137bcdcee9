#pragma once

// What the int8 kernels of stock MXNet 1.9.1 get right. This is its row of the table of targets.

#include "graph_pass/quantize/nearest_codes.h"
#include "operator/nn/weight_matrix.h"

namespace requant::mxnet {

bool HasInt8Kernel(const Node& node);
bool GivesFloat(const Node& product);
WeightGrid GridOf(const Node& layer, const WeightMatrix& matrix, DType data);

/// The largest code of a weight that MXNet halves.
constexpr int32_t kHalvedTop = 64;

}  // namespace requant::mxnet
