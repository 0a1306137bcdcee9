#include "graph/inference.h"

#include "graph/branches.h"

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
  const Branches branches(graph);
  ShapeInference facts;
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.op != nullptr) {
      const auto value_of = [&](Edge edge) { return facts[edge].value; };
      facts.AddCall(node, branches.Runs(id, value_of).value_or(false));
      continue;
    }
    const auto given = inputs.find(node.name);
    std::optional<Shape> shape = given != inputs.end() ? given->second : node.shape;
    // MXNet leaves a weight's input size open, and its layer tells the whole shape.
    if (node.is_parameter && shape && shape->has_open_extent()) shape.reset();
    facts.AddVariable(node.dtype.value_or(DType::kFloat32), shape, node.value);
  }
  return facts;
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
