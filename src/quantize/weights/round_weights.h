#pragma once

#include "requant/plugin/graph.h"
#include "requant/recipe.h"

namespace requant {

/// Replaces the quantizers of each quantized layer's weight and bias by their results: int8 weights
/// with one range for each output channel, and an int32 bias that also makes up for the mean effect
/// of their rounding. `graph` is what ApplySchemes made of `recipe`.
Graph RoundWeights(const Graph& graph, const Recipe& recipe);

}  // namespace requant
