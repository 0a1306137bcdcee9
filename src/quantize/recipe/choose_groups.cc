// Which weights get 4 bits. repair/weight_bits.cc then gives some of them 8 again.

#include "operator/quantization/grouped.h"
#include "quantize/steps.h"
#include "quantize/tuning.h"

namespace requant {

Recipe ChooseWeightGroups(const Job& job, Recipe recipe) {
  if (job.options.weight_bits != 4) return recipe;
  bool has_groups = false;
  for (const Node& node : job.graph.nodes) {
    if (!HasGroupedForm(node) || recipe.SchemeOf(node.name) == Scheme::kFloat) continue;
    const Tensor& weight = job.graph.producer(node.inputs[1]).value;
    if (!weight.has_data() || weight.shape().rank() != 2) continue;
    const kernel::GroupShape shape{weight.shape()[0], weight.shape()[1], 4, tuning::kWeightGroup};
    // Padding makes a very small or very thin matrix larger than it is in int8.
    const int64_t bytes = shape.OfCodes().size() + 2 * shape.OfGrids({}).size();
    if (bytes >= weight.size()) continue;
    recipe.nodes[node.name] = {Scheme::kPerRow, "4-bit weights were asked for", {}, 4, shape.group};
    has_groups = true;
  }
  if (!has_groups) {
    recipe.warnings.emplace_back(
        "no weights have 4 bits, since those are for dense layers and embeddings, and the model "
        "has none that would become smaller");
  }
  return recipe;
}

}  // namespace requant
