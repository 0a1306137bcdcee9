#include "check/verdict/faults.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "check/verdict/layer_errors.h"
#include "graph/recurrent_layers.h"

namespace requant {
namespace {

constexpr size_t kMostNamed = 3;

/// The int8 nodes that lead to `ends` through no int8 layer, the last first. MeasureLayers does not
/// see them.
std::vector<std::string> NodesBetweenLayers(const Graph& reference, const Graph& model,
                                            const std::vector<Edge>& ends) {
  std::set<std::string> known;
  for (const Node& node : reference.nodes) known.insert(node.name);
  std::vector<bool> is_past(model.size());
  for (const Edge end : ends) is_past[end.node] = true;
  std::vector<std::string> names;
  for (int id = model.size() - 1; id >= 0 && names.size() < kMostNamed; --id) {
    const Node& node = model.nodes[id];
    if (!is_past[id] || (IsQuantized(node) && AttrOf<FWeights>(node) != nullptr)) continue;
    if (ComputesInIntegers(node) && known.count(node.name) > 0) names.push_back(node.name);
    for (const Edge input : node.inputs) is_past[input.node] = true;
  }
  return names;
}

}  // namespace

std::vector<std::string> FindNodesAtFault(const Model& reference, const Model& model,
                                          const std::vector<Batch>& samples, int threads) {
  constexpr double kSoundDb = 25;
  // A layer with a tenth of the worst one's noise is not at fault.
  constexpr double kSpanDb = 10;
  constexpr double kLeapDb = 15;
  const Graph& graph = model.graph();
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), ComputesInIntegers)) return {};
  std::vector<std::pair<double, std::string>> ranking;
  bool are_sound = true;
  double least_so_far = HUGE_VAL;
  std::vector<Edge> spoiled;
  for (const LayerError& layer :
       MeasureLayers(reference.graph(), graph, samples, {threads, nullptr})) {
    if (!layer.is_int8) continue;
    const double accumulated = layer.accumulated_db.value_or(HUGE_VAL);
    const double own = layer.own_db.value_or(accumulated);
    // If the error leaps at a layer that is sound by itself, the layer's data was spoiled.
    if (are_sound && accumulated < kSoundDb &&
        accumulated + kLeapDb < std::min(own, least_so_far)) {
      for (const Node& node : graph.nodes) {
        if (node.name == layer.name && !node.inputs.empty()) spoiled.push_back(node.inputs[0]);
      }
    }
    least_so_far = std::min(least_so_far, accumulated);
    are_sound = are_sound && accumulated >= kSoundDb;
    ranking.emplace_back(std::isnan(own) ? -HUGE_VAL : own, layer.reference_name);
  }
  if (are_sound) {
    for (const Output& output : graph.outputs) spoiled.push_back(output.edge);
  }
  std::vector<std::string> names = NodesBetweenLayers(reference.graph(), graph, spoiled);
  if (!names.empty()) return names;
  std::sort(ranking.begin(), ranking.end());
  for (const auto& [own, name] : ranking) {
    if (names.size() < kMostNamed && own <= ranking[0].first + kSpanDb) names.push_back(name);
  }
  return names;
}

}  // namespace requant
