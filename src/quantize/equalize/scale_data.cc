#include "quantize/equalize/scale_data.h"

#include <set>
#include <tuple>

#include "graph/rewrite.h"
#include "graph_pass/analysis/layer_view.h"
#include "operator/nn/batch_norm.h"
#include "quantize/recipe/edit.h"

namespace requant {

Recipe ScaleDataOf(const std::map<int, ChannelScaling>& layers, int axis, Recipe recipe) {
  if (layers.empty()) return recipe;
  const Graph& graph = recipe.model.graph();
  const FloatLayers float_layers(graph);
  std::set<std::string> names;
  for (const Node& node : graph.nodes) names.insert(node.name);
  // Layers in different branches have seen different samples of one tensor.
  std::map<std::tuple<Edge, std::vector<float>, std::vector<float>>, Edge> scaled;
  Graph result = Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    if (layers.count(id) == 0) return std::nullopt;
    const Node& node = graph.nodes[id];
    const ChannelScaling& scaling = recipe.nodes[node.name].data_scaling = layers.at(id);
    const Edge data = node.inputs[0];
    const auto [entry, is_new] = scaled.try_emplace({data, scaling.gains, scaling.centres});
    if (is_new) {
      // Recipes go by name, so no node may lose its own.
      std::string name = node.name + "_scale";
      while (!names.insert(name).second) name += '_';
      std::vector<float> shifts(scaling.gains.size());
      for (int64_t c = 0; c < static_cast<int64_t>(shifts.size()); ++c)
        shifts[c] = -scaling.centre(c) * scaling.gain(c);
      entry->second = AddAffine(rewriter, name, rewriter.Map(data), axis, scaling.gains, shifts);
    }
    return std::vector{float_layers.ViewOf(node)->AddScaled(rewriter, entry->second, scaling, {})};
  });
  ReplaceGraph(recipe, std::move(result));
  return recipe;
}

}  // namespace requant
