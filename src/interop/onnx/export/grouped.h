#pragma once

#include "requant/model.h"
#include "requant/plugin/graph.h"

namespace requant::onnx {

/// Weights in groups are written as ONNX Runtime's operators. But a model that was read with ONNX's
/// own blocked DequantizeLinear gets that again, so that it runs wherever it did.
Graph WithBlockedWeightsAsRead(const Graph& graph, const Metadata& metadata);

}  // namespace requant::onnx
