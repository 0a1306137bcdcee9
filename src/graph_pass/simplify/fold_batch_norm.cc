#include <algorithm>

#include "graph/node_error.h"
#include "graph/rewrite.h"
#include "graph_pass/passes.h"
#include "operator/nn/batch_norm.h"
#include "operator/nn/layer.h"
#include "operator/nn/weight_matrix.h"
#include "requant/plugin/op.h"

namespace requant {
namespace {

/// The values of a node's inputs, if all after the data are float32 parameters.
std::optional<std::vector<Tensor>> FloatParameters(const Graph& graph, const Node& node) {
  std::vector<Tensor> values(1);
  for (size_t input = 1; input < node.inputs.size(); ++input) {
    values.push_back(graph.producer(node.inputs[input]).value);
    if (!values.back().has_data() || values.back().dtype() != DType::kFloat32) return std::nullopt;
  }
  return values;
}

bool NormalizesChannels(const Node& norm, const WeightInfo& layer) {
  const int axis = BatchNormAxis(norm);
  return layer.result_rank ? axis == 1 || axis == 1 - *layer.result_rank : axis == -1;
}

Rewriter::Replacement Fold(const Graph& graph, Rewriter& rewriter, const Node& layer,
                           const Node& norm) {
  const WeightInfo info = WeightInfoOf(layer);
  const auto layer_values = FloatParameters(graph, layer);
  const auto norm_values = FloatParameters(graph, norm);
  if (!layer_values || !norm_values || !NormalizesChannels(norm, info)) return std::nullopt;
  const WeightMatrix matrix =
      AtNode(layer, [&] { return WeightMatrix((*layer_values)[1].shape(), info); });
  const Shape channels{matrix.rows()};
  const auto fits = [&](const Tensor& value) { return value.shape() == channels; };
  // Shape inference has the words for parameters that do not fit.
  if (!std::all_of(layer_values->begin() + 2, layer_values->end(), fits) ||
      !std::all_of(norm_values->begin() + 1, norm_values->end(), fits)) {
    return std::nullopt;
  }

  std::vector<float> scale(matrix.rows());
  std::vector<float> bias(matrix.rows());
  BatchNormAsAffine(norm, *norm_values, scale.data(), bias.data());
  for (int64_t row = 0; info.has_bias && row < matrix.rows(); ++row) {
    bias[row] += scale[row] * (*layer_values)[2].data<float>()[row];
  }
  const Tensor weight = matrix.WithRowsScaled((*layer_values)[1], scale);

  Attrs attrs = layer.attrs;
  attrs["no_bias"] = "False";
  const Edge weight_edge = rewriter.Parameter(graph.producer(layer.inputs[1]).name, weight);
  const Edge bias_edge = rewriter.Parameter(layer.name + "_bias", Tensor(channels, bias));
  return std::vector{rewriter.Call(layer.op->name, layer.name,
                                   {rewriter.Map(layer.inputs[0]), weight_edge, bias_edge}, attrs)};
}

}  // namespace

Graph FoldBatchNorm(const Graph& graph) {
  const Readers readers(graph);
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& norm = graph.nodes[id];
    if (!norm.Is("BatchNorm") || readers.Sole(norm.inputs[0]) != id) return std::nullopt;
    const Node& layer = graph.producer(norm.inputs[0]);
    return IsPlainFloatLayer(layer) ? Fold(graph, rewriter, layer, norm) : std::nullopt;
  });
}

}  // namespace requant
