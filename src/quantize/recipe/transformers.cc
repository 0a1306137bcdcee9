// The float nodes that stand between layers with ranges by row.

#include <algorithm>
#include <set>

#include "graph/node_error.h"
#include "graph/rewrite.h"
#include "graph_pass/masks.h"
#include "operator/elementwise/elementwise.h"
#include "quantize/recipe/edit.h"
#include "quantize/steps.h"

namespace requant {
namespace {

/// Files spell GELU in many ways, so its values decide. Pieces without corners cannot agree with it
/// at all these points and differ elsewhere.
bool IsGelu(const kernel::Function& function) {
  static const std::set<std::string> kSmooth{"add", "div", "erf", "gelu", "mul", "radd", "rmul"};
  for (const kernel::Function::Step& step : function.steps()) {
    if (kSmooth.count(step.text.substr(0, step.text.find(' '))) == 0) return false;
  }
  const kernel::Unary gelu("gelu");
  for (int eighths = -128; eighths <= 128; ++eighths) {
    const float x = static_cast<float>(eighths) / 8;
    float given = 0;
    float expected = 0;
    function.Apply(&x, 1, &given);
    gelu.Apply(&x, 1, &expected);
    if (!(std::abs(given - expected) < 2e-5F)) return false;
  }
  return true;
}

/// Whether the tensor is only rounded by rows, perhaps after the scaling that SmoothQuant puts in.
bool IsOnlyRounded(const Recipe& recipe, const Readers& readers, int id, bool may_be_scaled) {
  const Edge result{id, 0};
  return recipe.SchemeOf(recipe.model.graph().nodes[id].name) == Scheme::kFloat &&
         !readers.IsOutput(result) &&
         std::all_of(readers.of(result).begin(), readers.of(result).end(), [&](int reader) {
           const Node& node = recipe.model.graph().nodes[reader];
           return (recipe.SchemeOf(node.name) == Scheme::kPerRow &&
                   AttrOf<FWeights>(node) != nullptr) ||
                  (may_be_scaled && node.Is("BatchNorm") &&
                   IsOnlyRounded(recipe, readers, reader, false));
         });
}

}  // namespace

/// Where a GELU's result is only rounded to 8 bits, takes one that is four times as fast and within
/// 0.0002.
Recipe ApproximateGelu(const Job& /*job*/, Recipe recipe) {
  const Graph& graph = recipe.model.graph();
  const Readers readers(graph);
  ReplaceGraph(
      recipe, Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
        const Node& node = graph.nodes[id];
        if (node.op == nullptr || !IsOnlyRounded(recipe, readers, id, true)) return std::nullopt;
        const auto function = AtNode(node, [&] { return FunctionIfAny(node); });
        if (!function || !IsGelu(*function)) return std::nullopt;
        return std::vector{rewriter.Call("_requant_function", node.name, rewriter.Map(node.inputs),
                                         {{"function", "coarse_gelu #0"}})};
      }));
  return recipe;
}

/// With ranges by row, only a softmax's sum could still tell how much padding follows a sentence.
Recipe IgnorePadding(const Job& job, Recipe recipe) {
  if (job.target.has_row_ranges) ReplaceGraph(recipe, WithPaddedSums(recipe.model.graph()));
  return recipe;
}

}  // namespace requant
