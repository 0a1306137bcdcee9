#include <cmath>

#include "check/verdict/verdict.h"
#include "graph/rewrite.h"
#include "operator/nn/batch_norm.h"
#include "quantize/equalize/channel_links.h"
#include "quantize/equalize/equalize.h"
#include "requant/plugin/op_attrs.h"

namespace requant {
namespace {

/// Without a reader that says what a channel is worth, it may just have been quiet in calibration.
constexpr float kMostBlindLift = 16;
constexpr float kMostLift = 1024;

/// How far a channel may go on other samples. One whose samples all peak alike will not go much
/// further, and one that was seldom active may. The largest of n samples grows as ln n, and among
/// many pixels a clipped one matters less.
Range ReachOf(const ChannelExtremes& extremes, int64_t channel, int64_t samples, double pixels) {
  // One sample shows no spread at all, and a few show too little.
  constexpr double kUsualSpread = 4;
  constexpr int64_t kFewSamples = 8;
  const double power =
      2 / std::log(static_cast<double>(std::max(samples, kFewSamples))) - 0.03 * std::log(pixels);
  const std::optional<Range> typical = extremes.Typical(channel);
  const auto reach = [&](float Range::*end) {
    const double extreme = extremes[channel].*end;
    double spread = typical && (*typical).*end != 0 ? extreme / (*typical).*end : kUsualSpread;
    if (samples < kFewSamples) spread = std::max(spread, kUsualSpread / 2);
    return static_cast<float>(extreme * std::pow(spread, std::max(power, 0.0)));
  };
  return {reach(&Range::min), reach(&Range::max)};
}

/// With narrow data, a channel's extremes say what was in the scene, and little of the channel. It
/// may reach so many times the largest value that it had, of either sign and ahead of its ReLU.
constexpr float kHeadroomForNarrowData = 3;

/// The factor at which a channel would just fill a range.
float RoomFor(Range channel, Range range) {
  return std::min(channel.max > 0 ? range.max / channel.max : INFINITY,
                  channel.min < 0 ? range.min / channel.min : INFINITY);
}

class Lifts {
 public:
  Lifts(const Graph& graph, const Recipe& recipe, const Statistics& statistics, int64_t samples)
      : graph_(graph),
        statistics_(statistics),
        samples_(samples),
        float_layers_(graph),
        links_(graph, statistics),
        room_(links_.group_count(), INFINITY),
        wishes_(links_.group_count(), INFINITY),
        is_rounded_(links_.group_count()),
        sizes_(links_.group_count()) {
    for (int id = 0; samples < kEnoughSamples && id < graph.size(); ++id) NoteSizes({id, 0});
    for (int id = 0; id < graph.size(); ++id) {
      const Node& node = graph.nodes[id];
      const TensorRecipe own = recipe.Of(graph.TensorName({id, 0}));
      if (own.range && own.rounds_itself()) {
        KeepWithin({id, 0}, *own.range);
        for (const int group : links_.groups({id, 0})) is_rounded_[group] = true;
      }
      if (const auto bounds = ClampOf(node)) KeepWithin({id, 0}, {bounds->lower, bounds->upper});
      if (recipe.int8_nodes.count(node.name) > 0) ShareWithWeights(node);
    }
  }

  /// Empty if all are 1.
  std::vector<float> Of(Edge tensor) const {
    std::vector<float> gains;
    for (const int group : links_.groups(tensor)) {
      const float wish = std::isinf(wishes_[group]) ? kMostBlindLift : wishes_[group];
      const bool stays =
          group == ChannelLinks::kFixed || !is_rounded_[group] || std::isinf(room_[group]);
      gains.push_back(stays ? 1 : std::clamp(std::min(room_[group], wish), 1.0F, kMostLift));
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
      float& room = room_[groups[channel]];
      room = std::min(room, RoomFor(ReachOf(extremes, channel, samples_, pixels), range));
      const float reach = sizes_[groups[channel]] * kHeadroomForNarrowData;
      if (reach > 0) room = std::min(room, range.magnitude() / reach);
    }
  }

  /// What a channel gains, its weights lose, if they share a range with those of other channels. So
  /// it gets the share of the range that it contributes, which leaves all channels with equal
  /// weights. In a large image it gets some more: there the weights are rounded for many windows,
  /// and data has longer tails.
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
    const auto excess = static_cast<float>(std::pow(PixelsOf(node.inputs[0]), 0.08));
    float widest = 0;
    float largest = 0;
    for (int64_t channel = 0; channel < channels; ++channel) {
      widest = std::max(widest, extremes[channel].magnitude());
      largest = std::max(largest, extremes[channel].magnitude() * weights[channel]);
    }
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float wish = widest * weights[channel] / largest * excess;
      wishes_[groups[channel]] = std::min(wishes_[groups[channel]], std::isfinite(wish) ? wish : 1);
    }
  }

  const Graph& graph_;
  const Statistics& statistics_;
  int64_t samples_;
  FloatLayers float_layers_;
  ChannelLinks links_;
  // By group.
  std::vector<float> room_;
  std::vector<float> wishes_;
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

Rescaled LiftChannels(const Graph& graph, const Recipe& recipe, const Statistics& statistics,
                      int64_t samples) {
  const Lifts lifts(graph, recipe, statistics, samples);
  const FloatLayers float_layers(graph);
  Rescaled result;
  result.graph = Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    if (node.inputs.empty()) return std::nullopt;
    const std::vector<float> in = lifts.Of(node.inputs[0]);
    const std::vector<float> out = lifts.Of({id, 0});
    if (in.empty() && out.empty()) return std::nullopt;
    if (!out.empty()) result.lifted_nodes.insert(node.name);
    if (node.Is("BatchNorm"))
      return std::vector{AddScaledNorm(graph, rewriter, node, {in, {}}, {out, {}})};
    const std::optional<FloatLayerView> layer = float_layers.ViewOf(node);
    if (!layer) return std::nullopt;
    const ChannelScaling data{ForEachInput(in, layer->input_channels()), {}};
    if (!in.empty()) result.layers[node.name] = data;
    return std::vector{layer->AddScaled(rewriter, rewriter.Map(node.inputs[0]), data, out)};
  });
  return result;
}

void LiftInputs(Rescaled& rescaled, Recipe& recipe, const Statistics& statistics, int64_t samples) {
  constexpr float kLeastLift = 8;
  const FloatLayers float_layers(rescaled.graph);
  std::set<int> layers;
  std::map<std::string, TensorRecipe> by_layer;
  for (int id = 0; id < rescaled.graph.size(); ++id) {
    const Node& node = rescaled.graph.nodes[id];
    const auto seen = statistics.input_channels.find(node.name);
    if (seen == statistics.input_channels.end() || recipe.int8_nodes.count(node.name) == 0)
      continue;
    const std::optional<FloatLayerView> layer = float_layers.ViewOf(node);
    const TensorRecipe data = recipe.Of(rescaled.graph.TensorName(node.inputs[0]));
    if (!layer || !data.range || layer->input_channels() != seen->second.size()) continue;
    std::vector<float> gains(seen->second.size());
    for (int64_t channel = 0; channel < seen->second.size(); ++channel) {
      const float room = RoomFor(ReachOf(seen->second, channel, samples, 1), *data.range) /
                         (samples < kEnoughSamples ? kHeadroomForNarrowData : 1);
      gains[channel] = std::isinf(room) ? 1 : std::clamp(room, 1.0F, kMostLift);
    }
    if (*std::max_element(gains.begin(), gains.end()) < kLeastLift) continue;
    layers.insert(id);
    by_layer[node.name] = data;
    rescaled.layers[node.name] = {gains, {}};
  }
  ScaleDataOf(layers, 1, rescaled);
  for (const Node& node : rescaled.graph.nodes) {
    const auto data = by_layer.find(node.name);
    if (data != by_layer.end())
      recipe.tensors[rescaled.graph.TensorName(node.inputs[0])] = data->second;
  }
}

}  // namespace requant
