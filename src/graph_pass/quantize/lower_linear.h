#pragma once

#include "requant/plugin/graph.h"

namespace requant {

/// Turns ONNX's dequantize -> operator -> quantize into the operator's quantized form. It rounds
/// where the graph did, and nowhere else. What has no quantized form stays in float.
Graph LowerLinearQuantization(Graph graph);

}  // namespace requant
