#include <algorithm>
#include <set>

#include "graph/node_error.h"
#include "graph/rewrite.h"
#include "graph_pass/passes.h"
#include "operator/elementwise/elementwise.h"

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

/// Whether the tensor is only rounded by rows, perhaps after the scaling that smoothing puts in.
bool IsOnlyRounded(const Graph& graph, const Readers& readers, int id, bool may_be_scaled) {
  const Edge result{id, 0};
  return !readers.IsOutput(result) &&
         std::all_of(readers.of(result).begin(), readers.of(result).end(), [&](int reader) {
           const Node& node = graph.nodes[reader];
           return node.Is("_requant_quantize_rows") ||
                  (may_be_scaled && node.Is("BatchNorm") &&
                   IsOnlyRounded(graph, readers, reader, false));
         });
}

}  // namespace

Graph CoarsenGelu(const Graph& graph) {
  const Readers readers(graph);
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    if (node.op == nullptr || !IsOnlyRounded(graph, readers, id, true)) return std::nullopt;
    const auto function = AtNode(node, [&] { return FunctionIfAny(node); });
    if (!function || !IsGelu(*function)) return std::nullopt;
    return std::vector{rewriter.Call("_requant_function", node.name, rewriter.Map(node.inputs),
                                     {{"function", "coarse_gelu #0"}})};
  });
}

}  // namespace requant
