// Cross-layer equalization: a channel that uses little of its tensor's range is scaled up, and the
// neighbouring layers make up for it. The recipe's ranges stay right.

#include <cmath>

#include "check/verdict/verdict.h"
#include "graph/rewrite.h"
#include "operator/nn/batch_norm.h"
#include "quantize/equalize/channel_links.h"
#include "quantize/equalize/scale_data.h"
#include "quantize/recipe/edit.h"
#include "quantize/steps.h"
#include "quantize/tuning.h"
#include "requant/plugin/op_attrs.h"

namespace requant {
namespace {

/// How far a channel may go on other samples. One whose samples all peak alike will not go much
/// further, and one that was seldom active may.
Range ReachOf(const ChannelExtremes& extremes, int64_t channel, int64_t samples, double pixels) {
  // One sample shows no spread at all, and a few show too little.
  constexpr int64_t kFewSamples = 8;
  const double power = 2 / std::log(static_cast<double>(std::max(samples, kFewSamples))) -
                       tuning::kHeadroomSavedByPixels * std::log(pixels);
  const Range typical = extremes.Typical(channel);
  const auto reach = [&](float Range::*end) {
    const double extreme = extremes[channel].*end;
    double spread = typical.*end != 0 ? extreme / typical.*end : tuning::kUsualSpread;
    if (samples < kFewSamples) spread = std::max(spread, tuning::kUsualSpread / 2);
    return static_cast<float>(extreme * std::pow(spread, std::max(power, 0.0)));
  };
  return {reach(&Range::min), reach(&Range::max)};
}

/// The factor at which a channel would just fill a range.
float GainToFill(Range channel, Range range) {
  return std::min(channel.max > 0 ? range.max / channel.max : INFINITY,
                  channel.min < 0 ? range.min / channel.min : INFINITY);
}

class ChannelGains {
 public:
  ChannelGains(const Graph& graph, const Recipe& recipe, const Statistics& statistics,
               int64_t samples)
      : graph_(graph),
        statistics_(statistics),
        samples_(samples),
        float_layers_(graph),
        links_(graph, statistics),
        limits_(links_.group_count(), INFINITY),
        balanced_(links_.group_count(), INFINITY),
        is_rounded_(links_.group_count()),
        sizes_(links_.group_count()) {
    for (int id = 0; samples < kEnoughSamples && id < graph.size(); ++id) NoteSizes({id, 0});
    for (int id = 0; id < graph.size(); ++id) {
      const Node& node = graph.nodes[id];
      const std::string name = graph.TensorName({id, 0});
      if (const auto range = RangeIn(recipe.ranges, name);
          range && recipe.Of(name).rounds_itself()) {
        KeepWithin({id, 0}, *range);
        for (const int group : links_.groups({id, 0})) {
          if (recipe.Of(name).dtype != DType::kInt16) is_rounded_[group] = true;
        }
      }
      if (const auto bounds = ClampOf(node)) KeepWithin({id, 0}, {bounds->lower, bounds->upper});
      if (recipe.SchemeOf(node.name) != Scheme::kFloat) ShareWithWeights(node);
    }
  }

  /// Empty if all are 1.
  std::vector<float> Of(Edge tensor) const {
    std::vector<float> gains;
    for (const int group : links_.groups(tensor)) {
      const float balanced =
          std::isinf(balanced_[group]) ? tuning::kMostBlindGain : balanced_[group];
      const bool stays =
          group == ChannelLinks::kFixed || !is_rounded_[group] || std::isinf(limits_[group]);
      gains.push_back(
          stays ? 1 : std::clamp(std::min(limits_[group], balanced), 1.0F, tuning::kMostGain));
    }
    if (std::all_of(gains.begin(), gains.end(), [](float gain) { return gain == 1; }))
      gains.clear();
    return gains;
  }

 private:
  const ChannelExtremes& ExtremesOf(Edge tensor) const {
    return EntryOf(statistics_.channels, graph_.TensorName(tensor));
  }

  /// The values of a channel in one sample, on average.
  double PixelsOf(Edge tensor) const {
    const int64_t count = EntryOf(statistics_.tensors, graph_.TensorName(tensor)).finite_count();
    return std::max(1.0, static_cast<double>(count) /
                             static_cast<double>(ExtremesOf(tensor).size() * statistics_.samples));
  }

  void NoteSizes(Edge tensor) {
    const std::vector<int>& groups = links_.groups(tensor);
    if (groups.empty()) return;
    const ChannelExtremes& extremes = ExtremesOf(tensor);
    for (int64_t channel = 0; channel < extremes.size(); ++channel) {
      float& size = sizes_[groups[channel]];
      size = std::max(size, extremes[channel].magnitude());
    }
  }

  void KeepWithin(Edge tensor, Range range) {
    const std::vector<int>& groups = links_.groups(tensor);
    if (groups.empty()) return;
    const ChannelExtremes& extremes = ExtremesOf(tensor);
    const double pixels = PixelsOf(tensor);
    for (int64_t channel = 0; channel < extremes.size(); ++channel) {
      float& limit = limits_[groups[channel]];
      limit = std::min(limit, GainToFill(ReachOf(extremes, channel, samples_, pixels), range));
      const float reach = sizes_[groups[channel]] * tuning::kHeadroomForNarrowData;
      if (reach > 0) limit = std::min(limit, range.magnitude() / reach);
    }
  }

  /// What a channel gains, its weights lose, if they share a range with those of other channels. So
  /// it gets the share of the range that it contributes, which leaves all channels with equal
  /// weights.
  void ShareWithWeights(const Node& node) {
    const std::optional<FloatLayerView> layer = float_layers_.ViewOf(node);
    if (!layer || layer->matrix().group_inputs() == 1) return;
    const std::vector<int>& groups = links_.groups(node.inputs[0]);
    const auto channels = static_cast<int64_t>(groups.size());
    if (channels == 0 || layer->input_channels() % channels != 0) return;
    const ChannelExtremes& extremes = ExtremesOf(node.inputs[0]);
    const std::vector<float> by_input = layer->InputWeights();
    std::vector<float> weights(channels);
    for (int64_t input = 0; input < layer->input_channels(); ++input) {
      float& weight = weights[input / (layer->input_channels() / channels)];
      weight = std::hypot(weight, by_input[input]);
    }
    const auto excess =
        static_cast<float>(std::pow(PixelsOf(node.inputs[0]), tuning::kGainByPixels));
    float widest = 0;
    float largest = 0;
    for (int64_t channel = 0; channel < channels; ++channel) {
      widest = std::max(widest, extremes[channel].magnitude());
      largest = std::max(largest, extremes[channel].magnitude() * weights[channel]);
    }
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float balanced = widest * weights[channel] / largest * excess;
      balanced_[groups[channel]] =
          std::min(balanced_[groups[channel]], std::isfinite(balanced) ? balanced : 1);
    }
  }

  const Graph& graph_;
  const Statistics& statistics_;
  int64_t samples_;
  FloatLayers float_layers_;
  ChannelLinks links_;
  // By group.
  std::vector<float> limits_;    // The gain at which a channel fills a range.
  std::vector<float> balanced_;  // The gain that leaves its weights as large as the others.
  std::vector<bool> is_rounded_;
  std::vector<float> sizes_;  // Only for narrow data.
};

/// A layer that flattens its data has several inputs for each channel.
std::vector<float> ForEachInput(const std::vector<float>& gains, int64_t inputs) {
  std::vector<float> repeated;
  for (const float gain : gains) repeated.insert(repeated.end(), inputs / gains.size(), gain);
  return repeated;
}

Edge AddScaledNorm(const Graph& graph, Rewriter& rewriter, const Node& norm,
                   const ChannelScaling& in, const ChannelScaling& out) {
  std::vector<Tensor> values(1);
  for (size_t input = 1; input < norm.inputs.size(); ++input) {
    values.push_back(graph.producer(norm.inputs[input]).value);
  }
  std::vector<float> scale(values[1].size());
  std::vector<float> shift(scale.size());
  BatchNormAsAffine(norm, values, scale.data(), shift.data());
  for (int64_t channel = 0; channel < values[1].size(); ++channel) {
    scale[channel] *= out.gain(channel) / in.gain(channel);
    shift[channel] *= out.gain(channel);
  }
  return AddAffine(rewriter, norm.name, rewriter.Map(norm.inputs[0]), BatchNormAxis(norm), scale,
                   shift);
}

}  // namespace

Recipe EqualizeChannels(const Job& job, Recipe recipe) {
  const Graph& graph = recipe.model.graph();
  // Channels fill the ranges as they were before any was clipped.
  Recipe unclipped = recipe;
  unclipped.ranges.clear();
  const ChannelGains gains(graph, ChooseTensors(job, std::move(unclipped)), job.statistics,
                           job.ranges.effective_samples());
  const FloatLayers float_layers(graph);
  Metadata metadata = recipe.model.metadata();
  Graph equalized = Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    if (node.inputs.empty()) return std::nullopt;
    const std::vector<float> in = gains.Of(node.inputs[0]);
    const std::vector<float> out = gains.Of({id, 0});
    if (in.empty() && out.empty()) return std::nullopt;
    if (!out.empty()) metadata.equalized_nodes.insert(node.name);
    if (node.Is("BatchNorm"))
      return std::vector{AddScaledNorm(graph, rewriter, node, {in, {}}, {out, {}})};
    const std::optional<FloatLayerView> layer = float_layers.ViewOf(node);
    if (!layer) return std::nullopt;
    const ChannelScaling data{ForEachInput(in, layer->input_channels()), {}};
    if (!in.empty()) recipe.nodes[node.name].data_scaling = data;
    return std::vector{layer->AddScaled(rewriter, rewriter.Map(node.inputs[0]), data, out)};
  });
  recipe.model = Model(std::move(equalized), std::move(metadata));
  return recipe;
}

/// An input of the model has no layer ahead of it, so that takes a batch norm.
Recipe EqualizeInputs(const Job& job, Recipe recipe) {
  const Graph& graph = recipe.model.graph();
  const int64_t samples = job.ranges.effective_samples();
  const FloatLayers float_layers(graph);
  std::map<int, ChannelScaling> layers;
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    const auto seen = job.statistics.input_channels.find(node.name);
    if (seen == job.statistics.input_channels.end() ||
        recipe.SchemeOf(node.name) != Scheme::kPerTensor)
      continue;
    const std::optional<FloatLayerView> layer = float_layers.ViewOf(node);
    const std::optional<Range> range = RangeIn(recipe.ranges, graph.TensorName(node.inputs[0]));
    if (!layer || !range || layer->input_channels() != seen->second.size()) continue;
    std::vector<float> gains(seen->second.size());
    for (int64_t channel = 0; channel < seen->second.size(); ++channel) {
      const float limit = GainToFill(ReachOf(seen->second, channel, samples, 1), *range) /
                          (samples < kEnoughSamples ? tuning::kHeadroomForNarrowData : 1);
      gains[channel] = std::isinf(limit) ? 1 : std::clamp(limit, 1.0F, tuning::kMostGain);
    }
    if (*std::max_element(gains.begin(), gains.end()) >= tuning::kLeastGainOfInput)
      layers[id] = {gains, {}};
  }
  return ScaleDataOf(layers, 1, std::move(recipe));
}

}  // namespace requant
