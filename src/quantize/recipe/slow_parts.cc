#include "quantize/recipe/slow_parts.h"

#include <numeric>

#include "quantize/recipe/estimate_time.h"

namespace requant {
namespace {

/// For one sample, from the counts of values that calibration saw.
std::map<std::string, Work> WorkOf(const Graph& graph, const Statistics& statistics) {
  std::map<std::string, Work> work;
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    const auto seen = statistics.tensors.find(graph.TensorName({id, 0}));
    if (seen == statistics.tensors.end()) continue;
    Work& own = work[node.name];
    own.elements = static_cast<double>(seen->second.finite_count() + seen->second.other_count()) /
                   static_cast<double>(statistics.samples);
    const auto* info = AttrOf<FWeights>(node);
    if (info == nullptr || !graph.producer(node.inputs[1]).is_constant()) continue;
    const Shape& weight = graph.producer(node.inputs[1]).value.shape();
    const Work& counted =
        (*info)(node).transposed ? work[graph.producer(node.inputs[0]).name] : own;
    own.multiply_adds = counted.elements * static_cast<double>(weight.size(1, weight.rank()));
  }
  return work;
}

std::map<int, std::vector<int>> PartsOf(const Graph& graph, const NodeChoice& choice) {
  std::vector<int> leader(graph.size());
  std::iota(leader.begin(), leader.end(), 0);
  const auto leader_of = [&](int id) {
    while (leader[id] != id) id = leader[id] = leader[leader[id]];
    return id;
  };
  for (int id = 0; id < graph.size(); ++id) {
    // Two readers of one float tensor share its conversion, and so are one part too.
    for (const Edge input : QuantizedInputs(graph, choice.twins, id)) {
      leader[leader_of(input.node)] = leader_of(id);
    }
  }
  std::map<int, std::vector<int>> parts;
  for (int id = 0; id < graph.size(); ++id) {
    if (choice.is_quantized(id)) parts[leader_of(id)].push_back(id);
  }
  return parts;
}

}  // namespace

std::vector<int> FindSlowParts(const Graph& graph, const NodeChoice& choice,
                               const Statistics& statistics) {
  constexpr double kLeastLoss = 1e6;  // About ten microseconds.
  constexpr double kLeastElements = 1e4;
  const std::map<std::string, Work> work = WorkOf(graph, statistics);
  const double time = EstimateTime(graph, choice, work);
  std::vector<int> slow;
  for (const auto& [leader, part] : PartsOf(graph, choice)) {
    double elements = 0;
    bool knows_layers = false;
    for (const int id : part) {
      const auto found = work.find(graph.nodes[id].name);
      if (found == work.end()) continue;
      elements += found->second.elements;
      knows_layers = knows_layers || found->second.multiply_adds > 0;
    }
    if (!knows_layers || elements < kLeastElements) continue;
    NodeChoice without = choice;
    for (const int id : part) {
      without.twins[id].reset();
      without.by_rows[id] = false;
    }
    if (time - EstimateTime(graph, without, work) >= kLeastLoss) {
      slow.insert(slow.end(), part.begin(), part.end());
    }
  }
  return slow;
}

}  // namespace requant
