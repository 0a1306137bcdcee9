#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph_pass/quantize/nearest_codes.h"
#include "requant/plugin/graph.h"
#include "requant/recipe.h"

namespace requant {

/// A layer's last rounding. Repair builds several models, in which most layers are the same.
struct RoundedLayer {
  size_t hash_of_inputs = 0;
  Rounded weight;
  std::vector<float> bias;
  /// For weights in groups, in place of the ranges.
  Tensor grids;
};
using RoundedWeightsCache = std::map<std::string, RoundedLayer>;

/// Replaces the quantizers of each quantized layer's weight and bias by their results: int8 weights
/// with one range for each output channel, and an int32 bias that also makes up for the mean effect
/// of their rounding. `graph` is what ApplySchemes made of `recipe`.
Graph RoundWeights(const Graph& graph, const Recipe& recipe, RoundedWeightsCache& cache);

}  // namespace requant
