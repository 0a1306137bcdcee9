#pragma once

#include "requant/plugin/graph.h"

namespace requant::onnx {

/// Puts each quantized form's float operator in its place, between a dequantize for each input and
/// a quantize for each 8-bit output. int32 sums stay floats, and so are rounded only where they
/// were. Every range that is known before a run becomes a constant.
Graph SpellAsQdq(const Graph& graph);

}  // namespace requant::onnx
