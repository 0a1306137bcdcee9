#pragma once

#include <map>
#include <string>

#include "requant/plugin/graph.h"

namespace requant {

/// Replaces the quantizers of each quantized layer's weight and bias by their results: int8 weights
/// with one range for each output channel, and an int32 bias. `data_scales` has the scale of each
/// layer's data, by the layer's name, where it is known beforehand.
Graph RoundWeights(const Graph& graph, const std::map<std::string, float>& data_scales);

}  // namespace requant
