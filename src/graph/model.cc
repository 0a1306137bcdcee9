#include "requant/model.h"

#include <utility>

#include "graph/inference.h"
#include "requant/error.h"

namespace requant {
namespace {

/// The declared shapes whose batch axis is open, with that axis set.
std::map<std::string, Shape> WithBatch(const Graph& graph, int64_t batch) {
  std::map<std::string, Shape> shapes;
  for (const Node& node : graph.nodes) {
    if (node.is_input() && node.shape && node.shape->rank() > 0 &&
        (*node.shape)[0] == Shape::kOpen) {
      shapes[node.name] = *node.shape;
      shapes[node.name][0] = batch;
    }
  }
  return shapes;
}

template <class Infer>
auto IfPossible(const Infer& infer) -> std::optional<decltype(infer())> {
  try {
    return infer();
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

Model::Model(Graph graph) : graph_(std::make_shared<const Graph>(std::move(graph))) {}

std::vector<TensorInfo> Model::inputs() const {
  std::vector<TensorInfo> inputs;
  for (const Node& node : graph_->nodes) {
    if (node.is_input()) inputs.push_back({node.name, node.dtype, node.shape});
  }
  return inputs;
}

std::vector<TensorInfo> Model::outputs() const {
  // An untyped input counts as float32 here, which the model need not accept.
  const auto types = IfPossible([&] { return InferTypes(*graph_); });
  // Inference takes no open extents, so two batch sizes show which extents depend on the batch.
  const auto one = InferShapes(*graph_, WithBatch(*graph_, 1));
  const auto two = IfPossible([&] { return InferShapes(*graph_, WithBatch(*graph_, 2)); });
  std::vector<TensorInfo> outputs;
  for (const Output& output : graph_->outputs) {
    const Edge edge = output.edge;
    const std::optional<Shape> inferred = two ? CommonShape(one[edge], (*two)[edge]) : one[edge];
    outputs.push_back({output.name, std::nullopt, inferred ? inferred : output.shape});
    if (types) outputs.back().dtype = (*types)[edge];
  }
  return outputs;
}

}  // namespace requant
