#include "calibration/rescale.h"
#include "graph/rewrite.h"
#include "operator/nn/batch_norm.h"

namespace requant {

void ScaleDataOf(const std::set<int>& layers, int axis, Rescaled& rescaled) {
  if (layers.empty()) return;
  const Graph& graph = rescaled.graph;
  std::map<Edge, Edge> scaled;
  rescaled.graph = Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    if (layers.count(id) == 0) return std::nullopt;
    const Node& node = graph.nodes[id];
    const ChannelScaling& scaling = rescaled.layers.at(node.name);
    const Edge data = node.inputs[0];
    if (scaled.count(data) == 0) {
      std::vector<float> shifts(scaling.gains.size());
      for (int64_t c = 0; c < static_cast<int64_t>(shifts.size()); ++c)
        shifts[c] = -scaling.centre(c) * scaling.gain(c);
      scaled[data] = AddAffine(rewriter, node.name + "_scale", rewriter.Map(data), axis,
                               scaling.gains, shifts);
    }
    return std::vector{
        FloatLayerView::Of(graph, node)->AddScaled(rewriter, scaled[data], scaling, {})};
  });
}

}  // namespace requant
