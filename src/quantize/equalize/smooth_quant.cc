// Centres and scales the channels of data that is rounded by rows, where that lowers the error.
// This is SmoothQuant (Xiao et al., 2023) with offsets.

#include <cmath>

#include "graph_pass/analysis/layer_view.h"
#include "quantize/equalize/scale_data.h"
#include "quantize/steps.h"
#include "quantize/tuning.h"
#include "requant/plugin/op_attrs.h"

namespace requant {
namespace {

/// The layers that round a tensor by rows along its last axis.
std::map<Edge, std::vector<int>> FindRowReaders(const FloatLayers& float_layers,
                                                const Recipe& recipe,
                                                const Statistics& statistics) {
  const Graph& graph = recipe.model.graph();
  std::map<Edge, std::vector<int>> readers;
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (recipe.SchemeOf(node.name) != Scheme::kPerRow ||
        !recipe.nodes.at(node.name).data_scaling.gains.empty())
      continue;
    const std::optional<FloatLayerView> layer = float_layers.ViewOf(node);
    if (!layer) continue;
    const auto seen = statistics.channels.find(graph.TensorName(node.inputs[0]));
    if (seen != statistics.channels.end() && seen->second.size() == layer->input_channels() &&
        seen->second.axis == seen->second.rank - 1 &&
        EntryOf(statistics.layers, node.name).count() > 0) {
      readers[node.inputs[0]].push_back(id);
    }
  }
  return readers;
}

/// Of a layer's result, from the rounding of data within these extremes, up to a constant.
double Noise(const ChannelExtremes& extremes, const std::vector<float>& weights,
             const ChannelScaling& scaling) {
  Range all;
  double gain = 0;
  for (int64_t c = 0; c < extremes.size(); ++c) {
    all.min = std::min(all.min, (extremes.min[c] - scaling.centre(c)) * scaling.gain(c));
    all.max = std::max(all.max, (extremes.max[c] - scaling.centre(c)) * scaling.gain(c));
    gain += std::pow(weights[c] / scaling.gain(c), 2);
  }
  return std::pow(double{all.max} - all.min, 2) * gain;
}

std::optional<ChannelScaling> ChooseScaling(const ChannelExtremes& extremes,
                                            const InputMoments& moments,
                                            const std::vector<float>& weights) {
  // Calibration may have missed what a quiet channel, or one without weight, can do.
  constexpr double kLeastShare = 1.0 / 8;
  const std::vector<InputMoments::Column> columns = moments.Columns();
  ChannelScaling scaling;
  std::vector<float> spreads;
  double mean_spread = 0;
  double mean_weight = 0;
  const auto count = static_cast<double>(extremes.size());
  for (int64_t c = 0; c < extremes.size(); ++c) {
    const auto mean = static_cast<float>(columns[c].mean);
    const double reach = std::max(extremes.max[c] - mean, mean - extremes.min[c]);
    spreads.push_back(static_cast<float>(reach));
    scaling.centres.push_back(mean);
    mean_spread += spreads.back() / count;
    mean_weight += weights[c] / count;
  }
  for (int64_t c = 0; c < extremes.size(); ++c) {
    const double weight = std::max<double>(weights[c] / mean_weight, kLeastShare * kLeastShare);
    const double spread = std::max<double>(spreads[c] / mean_spread, kLeastShare);
    scaling.gains.push_back(static_cast<float>(std::sqrt(weight / spread)));
    if (!std::isnormal(scaling.gains.back()) || !std::isfinite(scaling.centres[c]))
      return std::nullopt;
  }
  if (Noise(extremes, weights, {}) <
      tuning::kLeastGainOfSmoothing * Noise(extremes, weights, scaling)) {
    return std::nullopt;
  }
  return scaling;
}

}  // namespace

Recipe ApplySmoothQuant(const Job& job, Recipe recipe) {
  const Statistics& statistics = job.statistics;
  const Graph& graph = recipe.model.graph();
  const FloatLayers float_layers(graph);
  std::map<int, ChannelScaling> layers;
  for (const auto& [tensor, readers] : FindRowReaders(float_layers, recipe, statistics)) {
    const ChannelExtremes& extremes = EntryOf(statistics.channels, graph.TensorName(tensor));
    std::vector<float> weights(extremes.size());
    for (const int id : readers) {
      const std::vector<float> own = float_layers.ViewOf(graph.nodes[id])->InputWeights();
      std::transform(own.begin(), own.end(), weights.begin(), weights.begin(),
                     [](float a, float b) { return std::hypot(a, b); });
    }
    const auto scaling =
        ChooseScaling(extremes, EntryOf(statistics.layers, graph.nodes[readers[0]].name), weights);
    if (!scaling) continue;
    for (const int id : readers) layers[id] = *scaling;
  }
  return ScaleDataOf(layers, -1, std::move(recipe));
}

}  // namespace requant
