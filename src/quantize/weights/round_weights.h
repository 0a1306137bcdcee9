#pragma once

#include <map>
#include <string>

#include "graph_pass/layer_view.h"
#include "quantize/recipe/target.h"
#include "quantize/statistics/input_moments.h"
#include "requant/plugin/graph.h"

namespace requant {

/// What is known beforehand of the data that a layer reads.
struct LayerData {
  float scale = 0;  ///< 0 if it is unknown.
  const InputMoments* moments = nullptr;
  /// What has become of its channels since the moments were taken.
  ChannelScaling scaling;
};

/// Replaces the quantizers of each quantized layer's weight and bias by their results: int8 weights
/// with one range for each output channel, and an int32 bias that also makes up for the mean effect
/// of their rounding. `layers` is by name, and may leave any out.
Graph RoundWeights(const Graph& graph, const std::map<std::string, LayerData>& layers,
                   const TargetTraits& target);

}  // namespace requant
