// A range for each channel of a depthwise layer's int16 data. Trained networks have channels that
// are thousands of times smaller than their neighbours, and that matter as much.

#include <algorithm>

#include "graph_pass/analysis/layer_view.h"
#include "quantize/equalize/scale_data.h"
#include "quantize/steps.h"
#include "quantize/tuning.h"

namespace requant {

/// It takes the form of a factor for each channel, which the layer before applies as it rounds.
Recipe ScaleDepthwiseChannels(const Job& job, Recipe recipe) {
  const Graph& graph = recipe.model.graph();
  const FloatLayers float_layers(graph);
  const std::set<std::string>& equalized = recipe.model.metadata().equalized_nodes;
  std::map<int, ChannelScaling> layers;
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (recipe.SchemeOf(node.name) != Scheme::kInt16) continue;
    const std::optional<FloatLayerView> layer = float_layers.ViewOf(node);
    const auto seen = job.statistics.channels.find(graph.TensorName(node.inputs[0]));
    if (!layer || seen == job.statistics.channels.end() || seen->second.axis != 1 ||
        seen->second.size() != layer->matrix().groups() ||
        equalized.count(graph.producer(node.inputs[0]).name) > 0) {
      continue;
    }
    const ChannelExtremes& extremes = seen->second;
    float largest = 0;
    for (int64_t channel = 0; channel < extremes.size(); ++channel) {
      largest = std::max(largest, extremes[channel].magnitude());
    }
    const float headroom = tuning::kHeadroomOfInt16Channel * (job.ranges.is_narrow() ? 4.0F : 1.0F);
    std::vector<float> gains(extremes.size(), 1);
    for (int64_t channel = 0; channel < extremes.size(); ++channel) {
      const float size = extremes[channel].magnitude() * headroom;
      if (size > 0) gains[channel] = std::clamp(largest / size, 1.0F, tuning::kMostGain);
    }
    if (*std::max_element(gains.begin(), gains.end()) >= tuning::kLeastGainOfInput) {
      layers[id] = {gains, {}};
    }
  }
  return ScaleDataOf(layers, 1, std::move(recipe));
}

}  // namespace requant
