// The float nodes that stand between quantized layers.

#include <algorithm>
#include <set>

#include "graph/node_error.h"
#include "graph/rewrite.h"
#include "graph_pass/analysis/masks.h"
#include "operator/elementwise/elementwise.h"
#include "quantize/recipe/edit.h"
#include "quantize/recipe/estimate_time.h"
#include "quantize/steps.h"

namespace requant {
namespace {

/// Files spell these in many ways, so the values decide. Pieces without corners cannot agree with
/// one at all these points and differ elsewhere.
bool IsSpellingOf(const char* name, const kernel::Function& function) {
  static const std::set<std::string> kSmooth{"add",  "div",  "erf",     "gelu", "mul",
                                             "radd", "rmul", "sigmoid", "swish"};
  for (const kernel::Function::Step& step : function.steps()) {
    if (kSmooth.count(step.text.substr(0, step.text.find(' '))) == 0) return false;
  }
  const kernel::Unary wanted(name);
  for (int eighths = -128; eighths <= 128; ++eighths) {
    const float x = static_cast<float>(eighths) / 8;
    float given = 0;
    float expected = 0;
    function.Apply(&x, 1, &given);
    wanted.Apply(&x, 1, &expected);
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

/// Where a GELU or SiLU is fused into a layer, or only rounded to 8 bits, takes one that is several
/// times as fast and within 0.0002.
Recipe ApproximateActivations(const Job& job, Recipe recipe) {
  const Schemes schemes(job, recipe);
  std::set<std::string> fused;
  for (int id = 0; id < job.graph.size(); ++id) {
    if (IsFusedFunction(job, schemes, id)) fused.insert(job.graph.nodes[id].name);
  }
  const Graph& graph = recipe.model.graph();
  const Readers readers(graph);
  Graph faster = Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    // An output that the user reads, and a node that the user excludes, stay as they are.
    const bool may_change =
        fused.count(node.name) > 0 && !readers.IsOutput({id, 0}) && !job.is_excluded(node);
    if (node.op == nullptr || !(may_change || IsOnlyRounded(recipe, readers, id, true)))
      return std::nullopt;
    const auto function = AtNode(node, [&] { return FunctionIfAny(node); });
    for (const char* name : {"gelu", "swish"}) {
      if (!function || !IsSpellingOf(name, *function)) continue;
      return std::vector{rewriter.Call("_requant_function", node.name, rewriter.Map(node.inputs),
                                       {{"function", Format("coarse_{} #0", name)}})};
    }
    return std::nullopt;
  });
  ReplaceGraph(recipe, std::move(faster));
  return recipe;
}

/// With ranges by row, only a softmax's sum could still tell how much padding follows a sentence.
Recipe IgnorePadding(const Job& job, Recipe recipe) {
  if (job.target.has_row_ranges) ReplaceGraph(recipe, WithPaddedSums(recipe.model.graph()));
  return recipe;
}

}  // namespace requant
