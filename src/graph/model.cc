#include "requant/model.h"

#include <utility>

#include "graph/inference/inference.h"
#include "requant/error.h"

namespace requant {
namespace {

std::vector<TensorInfo> InputsOf(const Graph& graph, bool with_default) {
  std::vector<TensorInfo> inputs;
  for (const Node& node : graph.nodes) {
    if (node.is_input() && node.default_value.has_data() == with_default) {
      inputs.push_back({node.name, node.dtype, node.shape});
    }
  }
  return inputs;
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

Model::Model(Graph graph) : Model(std::move(graph), {}) {}

Model::Model(Graph graph, Metadata metadata)
    : graph_(std::make_shared<const Graph>(std::move(graph))),
      metadata_(std::make_shared<const Metadata>(std::move(metadata))) {}

std::vector<TensorInfo> Model::inputs() const { return InputsOf(*graph_, false); }

std::vector<TensorInfo> Model::optional_inputs() const { return InputsOf(*graph_, true); }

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
