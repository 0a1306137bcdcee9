#include "graph_pass/simplify/fold_bias.h"

#include <cmath>

#include "graph/rewrite.h"
#include "graph_pass/analysis/layer_view.h"
#include "graph_pass/analysis/masks.h"
#include "graph_pass/passes.h"
#include "operator/nn/batch_norm.h"
#include "requant/plugin/op_attrs.h"

namespace requant {
namespace {

/// What adding `constant` adds to each channel of the layer's result, if that is all it does.
std::optional<std::vector<float>> ShiftsOf(const FloatLayers& layers, const Node& layer,
                                           const Tensor& constant) {
  if (!constant.has_data() || constant.dtype() != DType::kFloat32) return std::nullopt;
  const float* values = constant.data<float>();
  if (!std::all_of(values, values + constant.size(), [](float x) { return std::isfinite(x); }))
    return std::nullopt;
  const std::optional<FloatLayerView> view = layers.ViewOf(layer);
  if (!view) return std::nullopt;
  const std::optional<int> rank = WeightInfoOf(layer).result_rank;
  const Shape& shape = constant.shape();
  const int64_t channels = view->matrix().rows();
  if (!rank || shape.rank() > *rank) return std::nullopt;
  if (constant.size() == 1) return std::vector(channels, *values);
  const int axis = shape.rank() - *rank + 1;
  if (axis < 0 || shape[axis] != channels || constant.size() != channels) return std::nullopt;
  return constant.ToVector<float>();
}

}  // namespace

Graph FoldBiasAdds(const Graph& graph, const std::function<bool(int id)>& stays_apart,
                   const std::function<void(Edge sum, Edge result)>& on_fold) {
  const Readers readers(graph);
  const FloatLayers layers(graph);
  const std::vector<bool> may_be_mask = FindMaskedLogits(graph);
  return FoldBatchNorm(Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& add = graph.nodes[id];
    for (int side = 0; IsAdd(add) && !may_be_mask[id] && side < 2; ++side) {
      const Edge sums = add.inputs[side];
      const auto shifts =
          ShiftsOf(layers, graph.producer(sums), graph.producer(add.inputs[1 - side]).value);
      if (!shifts || readers.Sole(sums) != id || stays_apart(id) || stays_apart(sums.node))
        continue;
      if (on_fold) on_fold({id, 0}, sums);
      return std::vector{AddAffine(rewriter, add.name, rewriter.Map(sums), 1,
                                   std::vector<float>(shifts->size(), 1), *shifts)};
    }
    return std::nullopt;
  }));
}

}  // namespace requant
