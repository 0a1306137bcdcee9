#include <algorithm>

#include "fuzz/target.h"
#include "graph/inference/inference.h"
#include "requant/inspect.h"
#include "requant/session.h"

namespace requant::fuzz {
namespace {

/// A model may well ask for much memory and time. That is no fault, but would look like one.
bool IsSmall(const Graph& graph, const EdgeMap<std::optional<Shape>>& shapes) {
  constexpr int64_t kMostElements = 1 << 14;
  int64_t elements = 0;
  for (int id = 0; id < graph.size(); ++id) {
    for (Edge edge{id, 0}; edge.index < graph.nodes[id].num_outputs; ++edge.index) {
      if (!shapes[edge]) return false;
      elements += shapes[edge]->size();
      if (elements > kMostElements) return false;
    }
  }
  return true;
}

Tensor Counting(const Shape& shape) {
  std::vector<float> values(shape.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>((i + 1) % 3);
  return {shape, values};
}

}  // namespace

void Exercise(const Model& model) {
  model.outputs();
  Inspect(model);
  const Session session(model);

  const Graph& graph = model.graph();
  std::map<std::string, Shape> given;
  for (const TensorInfo& input : model.inputs()) {
    if (!input.shape) continue;
    Shape& shape = given[input.name] = *input.shape;
    std::replace(shape.begin(), shape.end(), Shape::kOpen, int64_t{2});
  }
  const auto shapes = InferShapes(graph, given);
  if (!IsSmall(graph, shapes)) return;
  Feed feed;
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (!node.is_input()) continue;
    feed[node.name] = Counting(*shapes[{id, 0}]).As(node.dtype.value_or(DType::kFloat32));
  }
  session.Run(feed);
}

Model SmallModel() {
  GraphBuilder builder;
  const Edge data = builder.Add(Node::Input("data", DType::kFloat32, Shape{1, 1, 3, 3}));
  const Edge conv = builder.Call("Convolution", "conv",
                                 {data, builder.Parameter("conv_weight", Counting({2, 1, 2, 2}))},
                                 {{"kernel", "(2, 2)"}, {"num_filter", "2"}, {"no_bias", "True"}});
  const Edge relu = builder.Call("relu", "relu", {conv});
  const Edge dense = builder.Call("FullyConnected", "dense",
                                  {relu, builder.Parameter("dense_weight", Counting({2, 8}))},
                                  {{"num_hidden", "2"}, {"no_bias", "True"}});
  return Model(std::move(builder).Finish({{"", dense}}));
}

}  // namespace requant::fuzz
