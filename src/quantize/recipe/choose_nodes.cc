// Which nodes may be quantized at all. docs/quantizing.md lists the rules.

#include <algorithm>

#include "graph/inference/inference.h"
#include "graph_pass/analysis/cached_attention.h"
#include "graph_pass/analysis/layer_view.h"
#include "graph_pass/analysis/masks.h"
#include "quantize/recipe/choose_rows.h"
#include "quantize/recipe/edit.h"
#include "quantize/steps.h"

namespace requant {
namespace {

template <class Test>
Recipe InFloatIf(const Job& job, Recipe recipe, const std::string& reason, const Test& holds) {
  for (int id = 0; id < job.graph.size(); ++id) {
    const Node& node = job.graph.nodes[id];
    if (recipe.SchemeOf(node.name) != Scheme::kFloat && holds(id))
      KeepInFloat(recipe, node, reason);
  }
  return recipe;
}

}  // namespace

Recipe MarkQuantizable(const Job& job, Recipe recipe) {
  for (const Node& node : job.graph.nodes) {
    if (node.op == nullptr) continue;
    const QuantizeType* tag = AttrOf<FQuantizable>(node);
    if (tag == nullptr || *tag == QuantizeType::kNone || AttrOf<FQuantizedOp>(node) == nullptr) {
      recipe.nodes[node.name] = {Scheme::kFloat, "it has no int8 form"};
    } else if (*tag == QuantizeType::kMust || job.options.mode == QuantizeMode::kFull) {
      recipe.nodes[node.name] = {Scheme::kPerTensor, "it has an int8 form"};
    } else {
      recipe.nodes[node.name] = {Scheme::kPerTensor, "int8 saves a conversion here"};
    }
  }
  return recipe;
}

Recipe ApplyExclusions(const Job& job, Recipe recipe) {
  return InFloatIf(job, std::move(recipe), "excluded",
                   [&](int id) { return job.is_excluded(job.graph.nodes[id]); });
}

Recipe KeepToTarget(const Job& job, Recipe recipe) {
  const TargetTraits& target = job.target;
  recipe = InFloatIf(job, std::move(recipe), "the target has no int8 kernel for it",
                     [&](int id) { return !target.has_kernel(job.graph.nodes[id]); });
  if (!target.has_row_ranges || job.options.mode != QuantizeMode::kSmart) return recipe;
  // With one range it would undo what ranges by row gain in the layers around it.
  return InFloatIf(job, std::move(recipe), "the target has no kernel for it with ranges by row",
                   [&](int id) {
                     const Node& node = job.graph.nodes[id];
                     return KindOf(node) == OpKind::kMatrixProduct && !target.has_row_kernel(node);
                   });
}

Recipe RequireQuantizedForms(const Job& job, Recipe recipe) {
  const Graph& graph = job.graph;
  recipe = InFloatIf(job, std::move(recipe), "its weights are no parameters",
                     [&](int id) { return HasUnknownWeights(graph, graph.nodes[id]); });
  const EdgeMap<DType> types = InferTypes(graph);
  const Schemes schemes(job, recipe);
  return InFloatIf(job, std::move(recipe), "it has no int8 form", [&](int id) {
    const std::vector<Edge> inputs = schemes.CodeInputs(id);
    return schemes.FormOf(id) == nullptr ||
           std::any_of(inputs.begin(), inputs.end(),
                       [&](Edge input) { return types[input] != DType::kFloat32; });
  });
}

Recipe KeepUnseenInFloat(const Job& job, Recipe recipe) {
  if (!job.ranges.calibrates()) return recipe;
  const Graph& graph = job.graph;
  recipe = InFloatIf(job, std::move(recipe), "it never ran on calibration data", [&](int id) {
    return job.statistics.nodes_that_ran.count(graph.nodes[id].name) == 0;
  });
  const Schemes schemes(job, recipe);
  recipe = InFloatIf(job, std::move(recipe), "the statistics lack its input. Gather them again",
                     [&](int id) {
                       const std::vector<Edge> inputs = schemes.CodeInputs(id);
                       return std::any_of(inputs.begin(), inputs.end(), [&](Edge input) {
                         return !graph.producer(input).is_parameter &&
                                job.statistics.tensors.count(graph.TensorName(input)) == 0;
                       });
                     });
  return InFloatIf(
      job, std::move(recipe),
      "its data was always zero in calibration, or comes from such data, and so has no range",
      [&](int id) {
        return job.zero_reach[id] == ZeroReach::kDirect && !CanTakeRowRanges(job, schemes, id);
      });
}

Recipe KeepIndicesAndMasksInFloat(const Job& job, Recipe recipe) {
  const std::vector<bool> index_sources = FindIndexSources(job.graph);
  const std::vector<bool> masked_logits = FindMaskedLogits(job.graph);
  recipe = InFloatIf(job, std::move(recipe), "it leads to indices",
                     [&](int id) { return index_sources[id]; });
  return InFloatIf(job, std::move(recipe), "a mask may be applied on its way to a softmax",
                   [&](int id) { return masked_logits[id]; });
}

Recipe KeepFilterBanksInFloat(const Job& job, Recipe recipe) {
  const std::vector<bool> filter_banks = FindFilterBanks(job.graph);
  return InFloatIf(job, std::move(recipe), "it is a filter bank ahead of a logarithm",
                   [&](int id) { return filter_banks[id]; });
}

Recipe KeepCachedAttentionInFloat(const Job& job, Recipe recipe) {
  if (job.options.mode != QuantizeMode::kSmart) return recipe;
  const std::vector<bool> cached = FindCachedAttention(job.graph);
  return InFloatIf(job, std::move(recipe), "it reads a cache, all of which each token would round",
                   [&](int id) { return cached[id]; });
}

}  // namespace requant
