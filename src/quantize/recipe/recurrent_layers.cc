#include "graph/recurrent_layers.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/node_error.h"
#include "graph_pass/quantize/recurrent.h"
#include "quantize/recipe/edit.h"
#include "quantize/steps.h"
#include "quantize/tuning.h"

namespace requant {
namespace {

/// Whether the data's matrix is a small part of the work, and rounding it could throw a gate off.
bool HasFewLargeInputs(const Graph& graph, const Node& layer, const Statistics& statistics) {
  const auto seen = statistics.tensors.find(graph.TensorName(layer.inputs[0]));
  const Tensor& matrix = graph.producer(layer.inputs[1]).value;
  const int64_t inputs = matrix.shape()[2];
  const int64_t units = graph.producer(layer.inputs[2]).value.shape()[2];
  if (seen == statistics.tensors.end() || tuning::kLeastUnitsPerInput * inputs > units)
    return false;
  const std::vector<float> ends = RoundRecurrentMatrix(matrix, true).max.ToVector<float>();
  const double step =
      std::accumulate(ends.begin(), ends.end(), 0.0) / INT8_MAX / static_cast<double>(ends.size());
  return seen->second.extremes().magnitude() * step * std::sqrt(static_cast<double>(inputs) / 12) >
         tuning::kMostGateError;
}

}  // namespace

Recipe ChooseRecurrentLayers(const Job& job, Recipe recipe) {
  for (const Node& node : job.graph.nodes) {
    if (AttrOf<FRecurrentWeights>(node) == nullptr) continue;
    recipe.nodes[node.name] = {Scheme::kPerRow, "it is a recurrent layer"};
    if (job.is_excluded(node)) KeepInFloat(recipe, node, "excluded");
    if (!job.target.has_row_kernel(node))
      KeepInFloat(recipe, node, "the target has no int8 kernel for it");
    if (!HasConstantMatrices(job.graph, node))
      KeepInFloat(recipe, node, "its weights are no parameters");
  }
  return recipe;
}

Recipe SplitRecurrentStacks(const Job& job, Recipe recipe) {
  const auto is_chosen = [&](const Node& node) {
    return AttrOf<FRecurrentWeights>(node) != nullptr &&
           recipe.SchemeOf(node.name) != Scheme::kFloat;
  };
  if (std::none_of(job.graph.nodes.begin(), job.graph.nodes.end(), is_chosen)) return recipe;
  ReplaceGraph(recipe, SplitChosenRnns(recipe.model.graph(), recipe.nodes));
  const Graph& graph = recipe.model.graph();
  for (const Node& node : graph.nodes) {
    if (job.techniques.repair && AttrOf<FRecurrentWeights>(node) != nullptr &&
        recipe.SchemeOf(node.name) == Scheme::kPerRow &&
        AtNode(node, [&] { return HasFewLargeInputs(graph, node, job.statistics); })) {
      recipe.nodes[node.name] = {Scheme::kPerRowState,
                                 "its inputs are few, and too large to round"};
    }
  }
  return recipe;
}

}  // namespace requant
