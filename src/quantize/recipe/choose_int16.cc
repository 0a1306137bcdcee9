// A depthwise layer never mixes its channels, so one that is small beside the others loses most of
// its signal to the tensor's one range. Equalization mends that behind a ReLU, but its factors do
// not pass through SiLU, hard-swish or GELU.

#include <cmath>

#include "graph_pass/analysis/layer_view.h"
#include "operator/quantization/quantized_layer.h"
#include "quantize/equalize/channel_links.h"
#include "quantize/steps.h"
#include "quantize/tuning.h"

namespace requant {
namespace {

/// The mean share of noise in the channels that equalization cannot scale.
double NoiseOfFixedChannels(const std::vector<InputMoments::Column>& columns, int64_t taps,
                            const std::vector<int>& groups, Range range) {
  const double step = StepOf(EncodingOf(range, DType::kUint8));
  const double noise = step * step / 12;
  double sum = 0;
  for (size_t channel = 0; channel < groups.size(); ++channel) {
    const double signal = columns[channel * taps + taps / 2].variance;
    // A channel that never varies has no signal to lose.
    if (groups[channel] == ChannelLinks::kFixed && signal > 0) sum += std::min(1.0, noise / signal);
  }
  return sum / static_cast<double>(groups.size());
}

}  // namespace

Recipe ChooseInt16ForDepthwise(const Job& job, Recipe recipe) {
  if (!job.target.has_int16 || job.options.mode != QuantizeMode::kSmart) return recipe;
  const FloatLayers layers(job.graph);
  const ChannelLinks links(job.graph, job.statistics);
  for (const Node& node : job.graph.nodes) {
    const std::optional<FloatLayerView> layer = layers.ViewOf(node);
    if (!layer || recipe.SchemeOf(node.name) != Scheme::kPerTensor || !Int16FormOf(node)) continue;
    const WeightMatrix& matrix = layer->matrix();
    const std::string data = job.graph.TensorName(node.inputs[0]);
    const std::vector<int>& groups = links.groups(node.inputs[0]);
    const auto columns = EntryOf(job.statistics.layers, node.name).Columns();
    if (matrix.groups() == 1 || matrix.group_inputs() > 1 ||
        static_cast<int64_t>(groups.size()) != matrix.groups() ||
        columns.size() != groups.size() * matrix.taps()) {
      continue;
    }
    const double noise =
        NoiseOfFixedChannels(columns, matrix.taps(), groups, job.ranges.Chosen(data));
    if (-10 * std::log10(noise) < tuning::kLeastSqnrOfChannelsDb) {
      recipe.nodes[node.name] = {Scheme::kInt16, "its channels differ too much for 8 bits"};
    }
  }
  return recipe;
}

}  // namespace requant
