#include "graph/inference/inference.h"

#include <algorithm>

#include "graph/subgraphs.h"

namespace requant {
namespace {

template <class Select>
EdgeMap<std::optional<Shape>> CollectShapes(const Graph& graph, const ShapeInference& facts,
                                            const Select& select) {
  EdgeMap<std::optional<Shape>> shapes(graph);
  for (int id = 0; id < graph.size(); ++id) {
    for (Edge edge{id, 0}; edge.index < graph.nodes[id].num_outputs; ++edge.index) {
      shapes[edge] = select(facts[edge]);
    }
  }
  return shapes;
}

/// Whether each subgraph around the node is known to be picked.
bool SurelyRuns(const Graph& graph, const ShapeInference& facts, int id) {
  while (const std::optional<int> around = graph.nodes[id].holder) {
    const Node& holder = graph.nodes[*around];
    const auto& pick = ControlFlowOf(holder).pick;
    if (pick == nullptr || holder.inputs[0].node >= facts.size()) return false;
    const Tensor& condition = facts[holder.inputs[0]].value;
    if (!condition.has_data() || condition.size() != 1) return false;
    const std::vector<int>& picked = holder.subgraphs[pick(holder, condition)].nodes;
    if (!std::binary_search(picked.begin(), picked.end(), id)) return false;
    id = *around;
  }
  return true;
}

bool IsInside(const Graph& graph, int id, int holder) {
  std::optional<int> around = graph.nodes[id].holder;
  while (around && around != holder) around = graph.nodes[*around].holder;
  return around.has_value();
}

/// Makes room for an argument's next value. Returns whether that took a change.
bool MakeRoom(const TensorFacts& argument, const TensorFacts& next, Variation& variation) {
  if (next.is_impossible || !argument.shape || variation.rank) return false;
  variation.rank = !next.shape || next.shape->rank() != argument.shape->rank();
  if (!next.shape || variation.rank) return true;
  const auto before = variation.axes;
  for (int axis = 0; axis < next.shape->rank(); ++axis) {
    if ((*next.shape)[axis] != (*argument.shape)[axis]) variation.axes.set(axis);
  }
  return variation.axes != before;
}

/// Infers the first `count` nodes, but for those that `add_given` adds itself. Arguments are taken
/// to keep their shapes, and are opened until that holds for their next values too.
ShapeInference InferUntilStable(const Graph& graph, int count,
                                const std::function<bool(ShapeInference&, int)>& add_given) {
  // Each round may open just one more of many states, so the last assumes nothing.
  constexpr int kLastRound = 8;
  std::map<int, Variation> variations;
  for (int round = 0;; ++round) {
    ShapeInference facts;
    bool is_stable = true;
    for (int id = 0; id < count; ++id) {
      if (add_given(facts, id)) continue;
      const Node& node = graph.nodes[id];
      if (ControlFlowOf(node).is_argument && round < kLastRound) {
        facts.AddArgument(node, variations[id]);
      } else {
        // Past an argument that is yet to be opened, a misfit proves nothing.
        facts.AddCall(node, is_stable && SurelyRuns(graph, facts, id));
      }
      for (const Subgraph& subgraph : node.subgraphs) {
        for (size_t place = 0; place < subgraph.arguments.size(); ++place) {
          const Edge argument = subgraph.arguments[place];
          if (MakeRoom(facts[argument], facts[subgraph.results[place]], variations[argument.node]))
            is_stable = false;
        }
      }
    }
    if (is_stable || round == kLastRound) return facts;
  }
}

}  // namespace

EdgeMap<DType> InferTypes(const Graph& graph, const std::map<std::string, DType>& inputs) {
  EdgeMap<DType> types(graph);
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.op == nullptr) {
      const auto given = inputs.find(node.name);
      types[{id, 0}] = given != inputs.end() ? given->second : node.dtype.value_or(DType::kFloat32);
      continue;
    }
    const DTypes out = InferNodeTypes(node, types.Gather(node.inputs));
    for (int index = 0; index < node.num_outputs; ++index) types[{id, index}] = out[index];
  }
  return types;
}

ShapeInference InferFacts(const Graph& graph, const std::map<std::string, Shape>& inputs) {
  return InferUntilStable(graph, graph.size(), [&](ShapeInference& facts, int id) {
    const Node& node = graph.nodes[id];
    if (node.op != nullptr) return false;
    const auto given = inputs.find(node.name);
    std::optional<Shape> shape = given != inputs.end() ? given->second : node.shape;
    // MXNet leaves a weight's input size open, and its layer tells the whole shape.
    if (node.is_parameter && shape && shape->has_open_extent()) shape.reset();
    facts.AddVariable(node.dtype.value_or(DType::kFloat32), shape, node.value);
    return true;
  });
}

std::vector<TensorFacts> InferResults(const Graph& graph, int holder, int subgraph,
                                      const std::function<Tensor(Edge)>& outside) {
  const ShapeInference all =
      InferUntilStable(graph, holder + 1, [&](ShapeInference& facts, int id) {
        if (id == holder || IsInside(graph, id, holder)) return false;
        std::vector<Tensor> outputs(graph.nodes[id].num_outputs);
        for (int index = 0; index < graph.nodes[id].num_outputs; ++index) {
          outputs[index] = outside({id, index});
        }
        facts.AddKnown(outputs);
        return true;
      });
  std::vector<TensorFacts> results;
  for (const Edge result : graph.nodes[holder].subgraphs[subgraph].results) {
    results.push_back(all[result]);
  }
  return results;
}

EdgeMap<std::optional<Shape>> InferOpenShapes(const Graph& graph,
                                              const std::map<std::string, Shape>& inputs) {
  return CollectShapes(graph, InferFacts(graph, inputs),
                       [](const TensorFacts& facts) { return WithoutNames(facts.shape); });
}

EdgeMap<std::optional<Shape>> InferShapes(const Graph& graph,
                                          const std::map<std::string, Shape>& inputs) {
  return CollectShapes(graph, InferFacts(graph, inputs), [](const TensorFacts& facts) {
    return facts.has_closed_shape() ? facts.shape : std::nullopt;
  });
}

std::optional<Shape> CommonShape(std::optional<Shape> shape, const std::optional<Shape>& other) {
  if (!shape || !other || shape->rank() != other->rank()) return std::nullopt;
  for (int axis = 0; axis < shape->rank(); ++axis) {
    if ((*shape)[axis] != (*other)[axis]) (*shape)[axis] = Shape::kOpen;
  }
  return shape;
}

}  // namespace requant
