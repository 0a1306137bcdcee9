#include "quantize/recipe/estimate_time.h"

#include <set>

#include "operator/elementwise/elementwise.h"

namespace requant {
namespace {

// Rough figures for AVX2, where an int8 multiply-add takes 0.01 ns. All but the first are for each
// element.
constexpr double kFloatMultiplyAdd = 2.5;
constexpr double kEpilogue = 12;
constexpr double kOnCodes = 12;
constexpr double kOnFloats = 25;
constexpr double kFloatFunction = 80;
constexpr double kConversion = 20;

double TimeOf(const Graph& graph, const NodeChoice& choice, int id, const Work& work) {
  const Node& node = graph.nodes[id];
  const bool in_int8 = choice.is_quantized(id);
  if (AttrOf<FWeights>(node) != nullptr) {
    return work.multiply_adds * (in_int8 ? 1 : kFloatMultiplyAdd) + work.elements * kEpilogue;
  }
  const bool is_simple = ClampOf(node) || BinaryOf(node);
  if (in_int8) return is_simple ? 0 : work.elements * kOnCodes;
  const bool is_function = !is_simple && (UnaryOf(node) || node.Is("_requant_function"));
  return work.elements * (is_function ? kFloatFunction : kOnFloats);
}

}  // namespace

double EstimateTime(const Graph& graph, const NodeChoice& choice,
                    const std::map<std::string, Work>& work) {
  const auto work_of = [&](int id) {
    const auto found = work.find(graph.nodes[id].name);
    return found != work.end() ? found->second : Work{};
  };
  double time = 0;
  std::set<int> converted;
  for (int id = 0; id < graph.size(); ++id) {
    if (graph.nodes[id].op != nullptr) time += TimeOf(graph, choice, id, work_of(id));
    for (const Edge input : graph.nodes[id].inputs) {
      if (choice.by_rows[id] ||
          choice.twins[id].has_value() != choice.twins[input.node].has_value()) {
        converted.insert(input.node);
      }
    }
  }
  for (const int id : converted) time += work_of(id).elements * kConversion;
  return time;
}

}  // namespace requant
