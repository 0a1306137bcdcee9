#include "interop/sample_shapes.h"

#include <algorithm>
#include <utility>

#include "graph/inference/inference.h"
#include "requant/error.h"
#include "requant/plugin/op.h"

namespace requant {
namespace {

/// With `first` for an open first axis, and `other` for the other open axes.
std::map<std::string, Shape> InputShapesAt(const Graph& graph, int64_t first, int64_t other) {
  std::map<std::string, Shape> shapes;
  std::map<std::string, int64_t> named;
  for (const Node& node : graph.nodes) {
    if (!node.is_input() || !node.shape) continue;
    Shape& shape = shapes[node.name] = *node.shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] != Shape::kOpen) continue;
      shape[axis] = axis == 0 ? first : other;
      if (axis < static_cast<int>(node.axis_names.size()) && !node.axis_names[axis].empty()) {
        shape[axis] = named.emplace(node.axis_names[axis], shape[axis]).first->second;
      }
    }
  }
  return shapes;
}

std::optional<ShapeInference> FactsIfFitting(const Graph& graph,
                                             const std::map<std::string, Shape>& inputs) {
  try {
    return InferFacts(graph, inputs);
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// The layer that reads an input, through nodes that keep its rank.
const Node* FirstLayer(const Graph& graph, int input) {
  std::vector<bool> reached(graph.size());
  reached[input] = true;
  for (int id = input + 1; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.inputs.empty() || !reached[node.inputs[0].node]) continue;
    if (AttrOf<FWeights>(node) != nullptr) return &node;
    reached[id] = HasFlag<FFollowsLayout>(node) || AttrOf<FChannelsLast>(node) != nullptr;
  }
  return nullptr;
}

std::optional<Shape> ImpliedShape(const Graph& graph, int input) {
  const Node* layer = FirstLayer(graph, input);
  if (layer == nullptr) return std::nullopt;
  const std::optional<Shape>& weight = graph.producer(layer->inputs[1]).shape;
  const WeightInfo info = WeightInfoOf(*layer);
  if (!weight || weight->rank() < 2 || !info.result_rank) return std::nullopt;
  Shape shape = Shape::Filled(weight->rank(), Shape::kOpen);
  shape[1] = info.transposed ? (*weight)[0] : (*weight)[1] * info.groups;
  // A transpose, a slice or a concat on the way may have moved or changed the channels.
  const auto facts = FactsIfFitting(graph, {{graph.nodes[input].name, shape}});
  const std::optional<Shape> data = facts ? (*facts)[layer->inputs[0]].shape : std::nullopt;
  if (!data || data->rank() != shape.rank() || (*data)[1] != shape[1]) return std::nullopt;
  return shape;
}

}  // namespace

Graph WithImpliedInputShapes(Graph graph) {
  for (int id = 0; id < graph.size(); ++id) {
    Node& node = graph.nodes[id];
    if (node.is_input() && !node.shape) node.shape = ImpliedShape(graph, id);
  }
  return graph;
}

std::optional<std::map<std::string, Shape>> SampleShapes(const Graph& graph) {
  const auto lacks_shape = [](const Node& node) { return node.is_input() && !node.shape; };
  if (std::any_of(graph.nodes.begin(), graph.nodes.end(), lacks_shape)) return std::nullopt;
  // A network that ends in a flattened layer takes only a few sizes.
  constexpr int64_t kLargest = 640;
  std::vector<int64_t> extents{64, 128, 224};
  for (int64_t extent = 1; extent <= kLargest; ++extent) extents.push_back(extent);
  std::optional<std::map<std::string, Shape>> last;
  // An open first axis need not be a batch.
  for (const bool has_batch : {true, false}) {
    for (const int64_t extent : extents) {
      std::map<std::string, Shape> shapes = InputShapesAt(graph, has_batch ? 1 : extent, extent);
      if (shapes == std::exchange(last, shapes)) continue;
      if (FactsIfFitting(graph, shapes)) return shapes;
    }
  }
  return std::nullopt;
}

}  // namespace requant
