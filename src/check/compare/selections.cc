#include "check/compare/selections.h"

#include <algorithm>
#include <set>

#include "graph/forward.h"
#include "graph/inference/inference.h"
#include "graph/recurrent_layers.h"
#include "graph_pass/passes.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op_attrs.h"

namespace requant {
namespace {

bool HasRange(const Node& node) { return DataOutputCount(node) < node.num_outputs; }

bool Converts(const Node& node) {
  return node.Is("_contrib_dequantize") || node.Is("_contrib_requantize") ||
         (IsQuantizer(node) && node.inputs.size() == 1);
}

Edge BeforeConversions(const Graph& graph, Edge edge) {
  while (Converts(graph.producer(edge))) edge = graph.producer(edge).inputs[0];
  return edge;
}

class Cut {
 public:
  explicit Cut(const Graph& graph)
      : graph_(graph),
        effects_(EffectsOfRounding(graph)),
        types_(InferTypes(graph)),
        beyond_(graph.size()) {
    for (const Node& node : graph.nodes) builder_.Add(node);
  }

  Graph Make(const std::set<std::string>& kept) && {
    for (const Output& output : graph_.outputs) {
      if (effects_[output.edge.node] == RoundingEffect::kAbrupt && kept.count(output.name) == 0) {
        beyond_[output.edge.node] = true;
      } else {
        outputs_.push_back(output);
        taken_.insert(BeforeConversions(graph_, output.edge));
      }
    }
    for (int id = graph_.size() - 1; id >= 0; --id) {
      if (!beyond_[id]) continue;
      for (const Edge edge : graph_.nodes[id].inputs) {
        if (Matters(edge) && !IsMeasurable(edge)) beyond_[edge.node] = true;
      }
    }
    for (int id = 0; id < graph_.size(); ++id) {
      if (beyond_[id]) TakeInputs(graph_.nodes[id]);
    }
    return outputs_.empty() ? graph_ : std::move(builder_).Finish(outputs_);
  }

 private:
  bool Matters(Edge edge) const {
    return effects_[edge.node] != RoundingEffect::kNone &&
           edge.index < DataOutputCount(graph_.producer(edge));
  }

  /// Masks and indices are not, nor what a subgraph may never compute.
  bool IsMeasurable(Edge edge) const {
    return effects_[edge.node] == RoundingEffect::kSmooth && !graph_.producer(edge).holder &&
           (types_[edge] == DType::kFloat32 || HasRange(graph_.producer(edge)));
  }

  void TakeInputs(const Node& reader) {
    for (int input = 0; input < static_cast<int>(reader.inputs.size()); ++input) {
      const Edge edge = reader.inputs[input];
      if (!Matters(edge) || !IsMeasurable(edge) || ReadsOnlyShape(reader, input) ||
          !taken_.insert(BeforeConversions(graph_, edge)).second) {
        continue;
      }
      outputs_.push_back({AheadOf(reader, input), AsFloats(edge)});
    }
  }

  Edge AsFloats(Edge edge) {
    const Node& node = graph_.producer(edge);
    if (!HasRange(node)) return edge;
    return builder_.Call(
        "_contrib_dequantize", node.name + "_dequantize",
        {edge, {edge.node, node.num_outputs - 2}, {edge.node, node.num_outputs - 1}});
  }

  const Graph& graph_;
  std::vector<RoundingEffect> effects_;
  EdgeMap<DType> types_;
  std::vector<bool> beyond_;
  std::set<Edge> taken_;
  GraphBuilder builder_;
  std::vector<Output> outputs_;
};

}  // namespace

std::vector<RoundingEffect> EffectsOfRounding(const Graph& graph) {
  std::vector<RoundingEffect> effects;
  effects.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    RoundingEffect effect = HasWeights(node) ? RoundingEffect::kSmooth : RoundingEffect::kNone;
    for (int input = 0; input < static_cast<int>(node.inputs.size()); ++input) {
      const RoundingEffect before = effects[node.inputs[input].node];
      // A selection may decide a shape too.
      if (before == RoundingEffect::kAbrupt || !ReadsOnlyShape(node, input)) {
        effect = std::max(effect, before);
      }
    }
    effects.push_back(effect != RoundingEffect::kNone && KindOf(node) == OpKind::kSelection
                          ? RoundingEffect::kAbrupt
                          : effect);
  }
  return effects;
}

std::string AheadOf(const Node& reader, int input) {
  return Format("ahead of {}: {}", reader.name, reader.op->InputNames(reader)[input]);
}

std::vector<std::string> OutputsOfLayersPastSelection(const Graph& graph) {
  const std::vector<RoundingEffect> effects = EffectsOfRounding(graph);
  std::vector<bool> is_past(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    is_past[id] = (HasWeights(node) && effects[id] == RoundingEffect::kAbrupt) ||
                  std::any_of(node.inputs.begin(), node.inputs.end(),
                              [&](Edge input) { return is_past[input.node]; });
  }
  std::vector<std::string> names;
  for (const Output& output : graph.outputs) {
    if (is_past[output.edge.node]) names.push_back(output.name);
  }
  return names;
}

Graph WithSmoothOutputs(const Graph& graph, const std::set<std::string>& kept) {
  const std::vector<RoundingEffect> effects = EffectsOfRounding(graph);
  const auto is_abrupt = [&](const Output& output) {
    return effects[output.edge.node] == RoundingEffect::kAbrupt;
  };
  if (std::none_of(graph.outputs.begin(), graph.outputs.end(), is_abrupt)) return graph;
  // A quantized graph has been through this, which removes and renames some readers.
  const Graph simple = Simplify(graph);
  return Cut(simple).Make(kept);
}

}  // namespace requant
