#include "check/compare/decisions.h"

#include <algorithm>
#include <set>
#include <utility>

#include "check/compare/selections.h"
#include "check/compare/sound.h"
#include "graph/inference/inference.h"
#include "graph/recurrent_layers.h"
#include "graph_pass/passes.h"
#include "operator/elementwise/elementwise.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

bool RoundsToWhole(const Node& node) {
  static const std::set<std::string> kNames{"around", "ceil", "floor", "rint", "round", "trunc"};
  if (node.op == nullptr) return false;
  const std::optional<kernel::Function> function = FunctionIfAny(node);
  return function && std::any_of(function->steps().begin(), function->steps().end(),
                                 [](const kernel::Function::Step& step) {
                                   return kNames.count(step.text.substr(0, step.text.find(' ')));
                                 });
}

/// Whether the values of this input set an extent of the node's result.
bool SetsExtent(const Node& node, int input) {
  if (node.Is("_requant_range")) return true;
  if (node.Is("_requant_loop")) return input == 0;
  return input > 0 &&
         (node.Is("_requant_expand") || node.op->name.rfind("_requant_dynamic_", 0) == 0);
}

/// Marks what such inputs follow from, back to the last layers or selections.
std::vector<bool> FindCounts(const Graph& graph) {
  std::vector<bool> counts(graph.size());
  for (int id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    if (node.op == nullptr || HasWeights(node) || KindOf(node) == OpKind::kSelection) continue;
    for (int input = 0; input < static_cast<int>(node.inputs.size()); ++input) {
      if ((counts[id] || SetsExtent(node, input)) && !ReadsOnlyShape(node, input))
        counts[node.inputs[input].node] = true;
    }
  }
  return counts;
}

/// Marks the selections, and the branches and loops that hold one but no layer.
std::vector<bool> FindSelections(const Graph& graph) {
  std::vector<bool> selects(graph.size());
  std::vector<bool> has_layer(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    has_layer[id] = has_layer[id] || HasWeights(node);
    selects[id] = (selects[id] || KindOf(node) == OpKind::kSelection) && !has_layer[id];
    if (!node.holder) continue;
    if (selects[id]) selects[*node.holder] = true;
    if (has_layer[id]) has_layer[*node.holder] = true;
  }
  return selects;
}

/// The nodes that decide by the results of layers, and on which further layers depend. What only
/// leads to a length is left to each model, since that length is measured before it is rounded.
std::vector<int> FindDecisions(const Graph& graph) {
  const auto may_decide = [](const Node& node) {
    return KindOf(node) == OpKind::kSelection || RoundsToWhole(node);
  };
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), may_decide)) return {};
  const std::vector<RoundingEffect> effects = EffectsOfRounding(graph);
  const std::vector<bool> counts = FindCounts(graph);
  const std::vector<bool> selections = FindSelections(graph);
  enum class Reach { kNone, kToOutput, kToLayer };
  std::vector<Reach> reach(graph.size());
  for (const Output& output : graph.outputs) reach[output.edge.node] = Reach::kToOutput;
  std::vector<int> decisions;
  for (int id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    if (reach[id] == Reach::kNone || effects[id] == RoundingEffect::kNone) continue;
    Reach before = HasWeights(node) ? Reach::kToLayer : reach[id];
    const bool selects = selections[id];
    if (reach[id] == Reach::kToLayer && !node.holder &&
        (selects || (counts[id] && RoundsToWhole(node)))) {
      decisions.insert(decisions.begin(), id);
      before = selects ? Reach::kToOutput : Reach::kNone;
    }
    for (const Edge input : node.inputs) reach[input.node] = std::max(reach[input.node], before);
  }
  return decisions;
}

/// A graph in the form that quantizing gives it, so that its decisions have the same names.
struct DecidingGraph {
  explicit DecidingGraph(const Graph& given)
      : graph(MergeFunctions(Simplify(given))), nodes(FindDecisions(graph)) {
    const EdgeMap<DType> all_types = InferTypes(graph);
    for (const int id : nodes) {
      for (int index = 0; index < graph.nodes[id].num_outputs; ++index) {
        // The tilde sorts it behind the model's own inputs, of which the first tells the batch.
        results.push_back({Format("~{}:{}", graph.nodes[id].name, index), {id, index}});
        types[results.back().name] = all_types[{id, index}];
      }
    }
  }

  /// The readers of each decision read an input instead, and what decides is a further output.
  Graph Forced() const {
    GraphBuilder builder;
    std::map<Edge, Edge> forced;
    for (const Output& result : results)
      forced[result.edge] = builder.Add(Node::Input(result.name, types.at(result.name)));
    const auto own = [&](Edge edge) {
      return Edge{edge.node + static_cast<int>(results.size()), edge.index};
    };
    const auto read = [&](Edge edge) { return forced.count(edge) > 0 ? forced[edge] : own(edge); };
    for (Node node : graph.nodes) {
      for (Edge& input : node.inputs) input = read(input);
      builder.Add(std::move(node));
    }
    std::vector<Output> outputs = graph.outputs;
    for (Output& output : outputs) output.edge = own(output.edge);
    for (const int id : nodes) {
      const Node& node = graph.nodes[id];
      outputs.push_back(RoundsToWhole(node) ? Output{AheadOf(node, 0), read(node.inputs[0])}
                                            : Output{node.name, own({id, 0})});
    }
    Graph result = std::move(builder).Finish(outputs);
    // One that follows from other decisions alone has nothing to measure.
    const std::vector<RoundingEffect> effects = EffectsOfRounding(result);
    const auto is_exact = [&](const Output& output) {
      return effects[output.edge.node] == RoundingEffect::kNone;
    };
    const auto added = result.outputs.end() - static_cast<ptrdiff_t>(nodes.size());
    result.outputs.erase(std::remove_if(added, result.outputs.end(), is_exact),
                         result.outputs.end());
    return result;
  }

  /// The outputs of Forced that are lengths before their rounding.
  std::set<std::string> Lengths() const {
    std::set<std::string> names;
    for (const int id : nodes) {
      if (RoundsToWhole(graph.nodes[id])) names.insert(AheadOf(graph.nodes[id], 0));
    }
    return names;
  }

  Graph graph;
  std::vector<int> nodes;
  std::vector<Output> results;
  std::map<std::string, DType> types;
};

}  // namespace

Decisions::Decisions(const Graph& reference, int threads) {
  if (FindDecisions(reference).empty()) return;
  const DecidingGraph deciding(reference);
  if (deciding.nodes.empty()) return;
  // Beside a selection that each model makes for itself, the given ones would not fit.
  const std::set<std::string> lengths = deciding.Lengths();
  for (const std::string& name : OutputsOfLayersPastSelection(deciding.Forced())) {
    if (lengths.count(name) == 0) return;
  }
  types_ = deciding.types;
  for (const Output& output : reference.outputs) {
    if (!lengths.empty()) timed_outputs_.insert(output.name);
  }
  GraphBuilder builder;
  for (const Node& node : deciding.graph.nodes) builder.Add(node);
  decider_ = std::make_shared<const Executor>(std::move(builder).Finish(deciding.results), threads);
}

bool Decisions::IsSound(const NamedTensor& output) const {
  return timed_outputs_.count(output.name) > 0 && IsWaveform(output.tensor);
}

bool Decisions::AreThoseOf(const Graph& graph) const {
  return !decider_ || DecidingGraph(graph).types == types_;
}

Graph Decisions::Forced(const Graph& graph) const {
  return decider_ ? DecidingGraph(graph).Forced() : graph;
}

Graph Decisions::Measurable(const Graph& graph) const {
  if (!decider_) return WithSmoothOutputs(graph);
  const DecidingGraph deciding(graph);
  return WithSmoothOutputs(deciding.Forced(), deciding.Lengths());
}

Feed Decisions::AddTo(Feed feed) const {
  if (!decider_) return feed;
  for (const NamedTensor& result : decider_->Run(feed))
    feed[result.name] = result.tensor.As(Layout::kRowMajor);
  return feed;
}

}  // namespace requant
