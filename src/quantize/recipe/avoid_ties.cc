// Rounding gives neighbours the same value. A heat map that is tested against its own max pooling
// then has plateaus in place of peaks, and among equal scores the first one wins.

#include <algorithm>
#include <optional>
#include <set>

#include "graph/inference/inference.h"
#include "quantize/recipe/edit.h"
#include "quantize/steps.h"
#include "requant/plugin/op_attrs.h"

namespace requant {
namespace {

/// How far back from a node its ties are avoided.
enum class TieReach {
  kNone,
  /// It is ranked. A tie costs no more than the rounding did, and few outlast a sum or a product.
  kToArithmetic,
  /// It is compared, and each tie changes the answer.
  kToLayers,
};

bool IsComparison(const Node& node) {
  static const std::set<std::string> kNames{"equal",         "not_equal", "greater",
                                            "greater_equal", "less",      "less_equal"};
  return kNames.count(BinaryOf(node).value_or("")) > 0;
}

/// What a node ranks. Boxes, and data that a mask picks from, may well be rounded.
std::optional<Edge> ScoresOf(const Node& node) {
  if (KindOf(node) != OpKind::kSelection || node.Is("_contrib_boolean_mask")) return std::nullopt;
  return node.inputs[node.Is("_requant_select_boxes") ? 1 : 0];
}

bool HasTwoActivations(const Graph& graph, const Node& node) {
  return BinaryOf(node) && std::none_of(node.inputs.begin(), node.inputs.end(), [&](Edge input) {
           return graph.producer(input).is_parameter;
         });
}

}  // namespace

Recipe KeepComparedInFloat(const Job& job, Recipe recipe) {
  const Graph& graph = job.graph;
  const EdgeMap<DType> types = InferTypes(graph);
  std::vector<TieReach> reach(graph.size());
  const auto mark = [&](Edge tensor, TieReach wanted) {
    if (types[tensor] == DType::kFloat32) reach[tensor.node] = std::max(reach[tensor.node], wanted);
  };
  for (int id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    if (node.op == nullptr) continue;
    const bool is_product =
        AttrOf<FWeights>(node) != nullptr || KindOf(node) == OpKind::kMatrixProduct;
    if (reach[id] != TieReach::kNone && !(is_product && job.target.gives_float(node))) {
      KeepInFloat(recipe, node, "its values are compared, and rounding would make ties");
    }
    if (is_product) continue;
    TieReach before = reach[id];
    if (HasTwoActivations(graph, node)) {
      if (before == TieReach::kToArithmetic) before = TieReach::kNone;
      if (IsComparison(node)) before = TieReach::kToLayers;
    }
    for (int input = 0; input < static_cast<int>(node.inputs.size()); ++input) {
      if (!ReadsOnlyShape(node, input)) mark(node.inputs[input], before);
    }
    if (const std::optional<Edge> scores = ScoresOf(node)) mark(*scores, TieReach::kToArithmetic);
  }
  return recipe;
}

}  // namespace requant
