#pragma once

#include "requant/plugin/graph.h"

namespace requant::mxnet {

/// Gives float64 to all that has it in MXNet, where types follow from those of the neighbours.
/// Layers, and the operators that have no float64 form, get casts around them. Where only weights
/// are float64, all becomes float32.
Graph SettleFloat64(Graph graph);

}  // namespace requant::mxnet
