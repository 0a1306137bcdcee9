// The mode `smart` quantizes only where that saves time.

#include <algorithm>
#include <numeric>

#include "quantize/recipe/edit.h"
#include "quantize/recipe/estimate_time.h"
#include "quantize/steps.h"
#include "quantize/tuning.h"
#include "requant/plugin/op_attrs.h"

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

/// A part is nodes that hand codes to one another.
std::map<int, std::vector<int>> PartsOf(const Graph& graph, const Schemes& schemes) {
  std::vector<int> leader(graph.size());
  std::iota(leader.begin(), leader.end(), 0);
  const auto leader_of = [&](int id) {
    while (leader[id] != id) id = leader[id] = leader[leader[id]];
    return id;
  };
  for (int id = 0; id < graph.size(); ++id) {
    // Two readers of one float tensor share its conversion, and so are one part too.
    for (const Edge input : schemes.CodeInputs(id)) leader[leader_of(input.node)] = leader_of(id);
  }
  std::map<int, std::vector<int>> parts;
  for (int id = 0; id < graph.size(); ++id) {
    if (schemes.is_quantized(id)) parts[leader_of(id)].push_back(id);
  }
  return parts;
}

/// The nodes of the parts whose conversions cost noticeably more than their integers save.
std::vector<int> FindSlowParts(const Job& job, const Schemes& schemes) {
  const Graph& graph = job.graph;
  const std::map<std::string, Work> work = WorkOf(graph, job.statistics);
  const double time = EstimateTime(job, schemes, work);
  std::vector<int> slow;
  for (const auto& [leader, part] : PartsOf(graph, schemes)) {
    double elements = 0;
    bool knows_layers = false;
    for (const int id : part) {
      const auto found = work.find(graph.nodes[id].name);
      if (found == work.end()) continue;
      elements += found->second.elements;
      knows_layers = knows_layers || found->second.multiply_adds > 0;
    }
    if (!knows_layers || elements < tuning::kLeastElementsOfSlowPart) continue;
    Schemes without = schemes;
    for (const int id : part) without[id] = Scheme::kFloat;
    if (time - EstimateTime(job, without, work) >= tuning::kLeastLossOfSlowPart) {
      slow.insert(slow.end(), part.begin(), part.end());
    }
  }
  return slow;
}

/// A large table is worth storing in 8 bits even where its rows go straight to float.
bool IsLargeTable(const Graph& graph, const Schemes& schemes, int id) {
  const std::vector<Edge> inputs = schemes.CodeInputs(id);
  return AttrOf<FByRowsOp>(graph.nodes[id]) != nullptr && inputs.size() == 1 &&
         graph.producer(inputs[0]).is_constant() &&
         graph.producer(inputs[0]).value.size() >= tuning::kLeastSizeOfInt8Table;
}

}  // namespace

Recipe DropSlowParts(const Job& job, Recipe recipe) {
  if (job.options.mode != QuantizeMode::kSmart || !job.target.has_known_costs ||
      !job.ranges.calibrates()) {
    return recipe;
  }
  const Schemes schemes(job, Settle(job, recipe));
  const std::vector<int> slow = FindSlowParts(job, schemes);
  size_t quantized = 0;
  for (int id = 0; id < job.graph.size(); ++id) quantized += schemes.is_quantized(id) ? 1 : 0;
  std::vector<std::string> kept_layers;
  for (const int id : slow) {
    const Node& node = job.graph.nodes[id];
    // With nothing else to quantize, int8 is still what was asked for.
    if (slow.size() < quantized) {
      KeepInFloat(recipe, node, "converting its data would cost more than int8 saves");
    } else if (AttrOf<FWeights>(node) != nullptr) {
      kept_layers.push_back(node.name);
    }
  }
  if (!kept_layers.empty()) {
    recipe.warnings.push_back(
        Format("int8 may be slower than float in {}, which does little work for each value that it "
               "converts. If speed is the aim, keep the float model",
               QuoteList(kept_layers)));
  }
  return recipe;
}

/// Keeps a kSupport node only where it links two kMust nodes, and so saves a conversion. A table of
/// parameters counts as one at the start, since it is converted for free. A clamp counts as one at
/// the end if the product before it is rounded anyway, since it narrows that range.
Recipe DropUnlinked(const Job& job, Recipe recipe) {
  if (job.options.mode != QuantizeMode::kSmart) return recipe;
  const Graph& graph = job.graph;
  const Schemes schemes(job, recipe);
  std::vector<bool> follows(graph.size());
  std::vector<bool> leads(graph.size());
  std::vector<bool> rounded_anyway(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    const Node* form = schemes.FormOf(id);
    if (form == nullptr) {
      // Its layer can give codes at next to no cost.
      follows[id] = IsFusedFunction(job, schemes, id) &&
                    schemes[graph.nodes[id].inputs[0].node] == Scheme::kPerTensor;
      continue;
    }
    const std::vector<Edge> inputs = schemes.CodeInputs(id);
    rounded_anyway[id] = schemes.GivesAccumulators(id)
                             ? !job.target.gives_float(graph.nodes[id])
                             : std::any_of(inputs.begin(), inputs.end(),
                                           [&](Edge input) { return rounded_anyway[input.node]; });
    leads[id] = *AttrOf<FQuantizable>(graph.nodes[id]) == QuantizeType::kMust;
    follows[id] = leads[id] ||
                  std::any_of(inputs.begin(), inputs.end(),
                              [&](Edge input) { return follows[input.node]; }) ||
                  std::all_of(inputs.begin(), inputs.end(),
                              [&](Edge input) { return graph.producer(input).is_constant(); });
    if (rounded_anyway[id] && ClampOf(*form)) leads[id] = true;
  }
  for (int id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    if (schemes[id] != Scheme::kPerTensor) continue;
    if (follows[id] && leads[id]) {
      for (const Edge input : schemes.CodeInputs(id)) leads[input.node] = true;
    } else if (job.target.has_row_ranges && IsLargeTable(graph, schemes, id)) {
      recipe.nodes[node.name] = {Scheme::kPerRow, "its table is large"};
    } else {
      KeepInFloat(recipe, node, "it does not lie between two int8 layers with fixed ranges");
    }
  }
  return recipe;
}

}  // namespace requant
