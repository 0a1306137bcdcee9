#include "requant/model.h"

#include <utility>

#include "graph/inference.h"
#include "requant/error.h"

namespace requant {
namespace {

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
  const auto shapes = InferOpenShapes(*graph_);
  std::vector<TensorInfo> outputs;
  for (const Output& output : graph_->outputs) {
    const Edge edge = output.edge;
    const std::optional<Shape>& inferred = shapes[edge];
    outputs.push_back({output.name, std::nullopt, inferred ? inferred : output.shape});
    if (types) outputs.back().dtype = (*types)[edge];
  }
  return outputs;
}

}  // namespace requant
