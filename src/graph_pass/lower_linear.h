#pragma once

#include "requant/plugin/graph.h"

namespace requant {

/// Turns ONNX's dequantize -> operator -> quantize into the operator's quantized twin. It rounds
/// where the graph did, and nowhere else. What has no twin stays in float.
Graph LowerLinearQuantization(Graph graph);

}  // namespace requant
