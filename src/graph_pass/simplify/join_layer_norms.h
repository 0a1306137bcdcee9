#pragma once

#include "requant/plugin/graph.h"

namespace requant {

/// Makes one node of a LayerNorm over the last axis that is written out in nine, as ONNX files
/// before opset 17 have it. It keeps the last one's name.
Graph JoinLayerNorms(const Graph& graph);

}  // namespace requant
