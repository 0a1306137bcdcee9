#include "quantize/statistics/coverage.h"

#include <algorithm>
#include <cmath>

#include "graph/edge_map.h"
#include "graph/recurrent_layers.h"

namespace requant {
namespace {

/// The channels' extremes over the means of each sample's own: 1 if all samples peak alike.
std::optional<double> SpreadOf(const ChannelExtremes& extremes) {
  double all = 0;
  double typical = 0;
  for (int64_t channel = 0; extremes.samples > 0 && channel < extremes.size(); ++channel) {
    const Range range = extremes.Typical(channel);
    all += double{extremes.max[channel]} - extremes.min[channel];
    typical += double{range.max} - range.min;
  }
  return typical > 0 ? std::optional(all / typical) : std::nullopt;
}

/// How many typical samples would spread the peaks of the layers' results so far.
double SamplesBySpread(const Graph& graph, const Statistics& statistics) {
  // The largest of n normal values lies about sqrt(2 ln n) deviations above their mean. This is
  // the deviation of the logarithm of a sample's peak, at the low end of what trained networks
  // have.
  constexpr double kDeviation = 0.15;
  std::vector<double> spreads;
  for (int id = 0; id < graph.size(); ++id) {
    const auto seen = statistics.channels.find(graph.TensorName({id, 0}));
    if (AttrOf<FWeights>(graph.nodes[id]) == nullptr || seen == statistics.channels.end()) continue;
    if (const std::optional<double> spread = SpreadOf(seen->second)) spreads.push_back(*spread);
  }
  if (spreads.empty()) return HUGE_VAL;
  std::sort(spreads.begin(), spreads.end());
  const double deviations = std::log(spreads[spreads.size() / 2]) / kDeviation;
  return std::exp(deviations * deviations / 2);
}

/// How far a zero tensor still matters past a node that also reads data that was seen. Adding and
/// joining hand its values on. Other nodes take it as a mask or as places, or blend it in.
ZeroReach MostReachPast(const Node& node) {
  if (KindOf(node) == OpKind::kSoftmax) return ZeroReach::kNone;
  const bool hands_on = !HasWeights(node) && AttrOf<FQuantizedOp>(node) != nullptr;
  return hands_on ? ZeroReach::kDirect : ZeroReach::kBehindLayer;
}

}  // namespace

int64_t EffectiveSamples(const Graph& graph, const Statistics& statistics) {
  // Either sign alone would wrong some data: aligned faces share much of their pixels, and large
  // samples of a steady noise all peak alike.
  double count = SamplesBySpread(graph, statistics);
  for (const auto& [name, likeness] : statistics.likeness)
    count = std::max(count, likeness.IndependentSamples().value_or(1));
  return std::llround(
      std::clamp(count, 1.0, std::max(1.0, static_cast<double>(statistics.samples))));
}

std::vector<ZeroReach> FindReachOfZeros(
    const Graph& graph, const Statistics& statistics,
    const std::function<bool(const std::string&)>& has_given_range) {
  struct Trace {
    bool has_seen_data = false;
    ZeroReach reach = ZeroReach::kNone;
  };
  EdgeMap<Trace> traces(graph);
  std::vector<ZeroReach> reaches(graph.size(), ZeroReach::kNone);
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    Trace in{node.is_input()};
    for (int input = 0; input < static_cast<int>(node.inputs.size()); ++input) {
      if (ReadsOnlyShape(node, input)) continue;
      in.has_seen_data = in.has_seen_data || traces[node.inputs[input]].has_seen_data;
      in.reach = std::max(in.reach, traces[node.inputs[input]].reach);
    }
    // A table's rows have their range, whichever of them were looked up.
    reaches[id] = ReadsIndices(node, 0) ? ZeroReach::kNone : in.reach;
    for (int index = 0; index < node.num_outputs; ++index) {
      Trace& out = traces[{id, index}] = in;
      if (in.has_seen_data) out.reach = std::min(in.reach, MostReachPast(node));
      const std::string name = graph.TensorName({id, index});
      const auto seen = statistics.tensors.find(name);
      if (has_given_range(name)) {
        out = {true, ZeroReach::kNone};
      } else if (in.has_seen_data && seen != statistics.tensors.end() &&
                 seen->second.finite_count() > 0 &&
                 EncodingOf(seen->second.extremes(), DType::kUint8).empty()) {
        out = {false, reaches[id] = ZeroReach::kDirect};
      }
    }
  }
  return reaches;
}

}  // namespace requant
