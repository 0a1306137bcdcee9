#include "predictor.h"

#include <cstring>
#include <set>
#include <utility>

#include "core/dtype.h"
#include "format/symbol/symbol.h"
#include "graph/inference/inference.h"
#include "requant/plugin/extend.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

/// What shape inference needs of a graph. The session can then free the weights as it packs them.
Graph WithoutWeights(Graph graph) {
  constexpr int64_t kLargestKept = 256;
  for (Node& node : graph.nodes) {
    if (node.is_constant() && node.value.size() > kLargestKept) node.value = {};
  }
  return graph;
}

/// The variables of a symbol that inference has no use for, such as labels.
std::set<std::string> DroppedVariables(std::string_view symbol, const Graph& graph) {
  std::set<std::string> names;
  for (const mxnet::SymbolNode& node : mxnet::ParseSymbol(std::string(symbol)).nodes) {
    if (node.is_variable()) names.insert(node.name);
  }
  for (const Node& node : graph.nodes) {
    if (node.op == nullptr) names.erase(node.name);
  }
  return names;
}

}  // namespace

struct Predictor::Compiled {
  Graph outline;
  std::set<std::string> dropped;
  Types types;
  Session session;
};

Predictor::Predictor(const mxnet::CheckpointBytes& bytes, const Shapes& shapes, const Types& types,
                     const std::vector<std::string>& outputs)
    : given_(shapes) {
  LoadOptions options;
  options.shapes = shapes;
  options.outputs = outputs;
  Graph graph = mxnet::ParseCheckpoint(bytes, options);
  Feed stored;
  Types input_types;
  for (Node& node : graph.nodes) {
    // Some checkpoints hold a first state among their parameters.
    if (node.default_value.has_data()) stored[node.name] = node.default_value;
    if (!node.is_input()) continue;
    const auto given = types.find(node.name);
    const DType dtype = given != types.end() ? given->second : DType::kFloat32;
    if (IsFloating(dtype) && dtype != DType::kFloat32) {
      Fail("the input '{}' is to be {}, but floats go in and out as float32 only", node.name,
           dtype);
    }
    input_types[node.name] = dtype;
    if (!node.dtype) node.dtype = dtype;
  }
  compiled_ = std::make_shared<Compiled>(
      Compiled{WithoutWeights(graph), DroppedVariables(bytes.symbol, graph), input_types,
               Session(Model(WithRegisteredPasses(std::move(graph))))});
  Bind(stored);
}

Predictor Predictor::Reshaped(Shapes shapes) const {
  Predictor other = *this;
  shapes.insert(given_.begin(), given_.end());
  other.given_ = std::move(shapes);
  other.Bind(inputs_);
  return other;
}

void Predictor::Bind(const Feed& values) {
  const Graph& graph = compiled_->outline;
  const auto shapes = InferShapes(graph, given_);
  for (int id = 0; id < graph.size(); ++id) {
    if (!graph.nodes[id].is_input()) continue;
    const std::string& name = graph.nodes[id].name;
    const std::optional<Shape>& shape = shapes[{id, 0}];
    if (!shape) Fail("the shape of the input '{}' is unknown. Give it with the others", name);
    const DType dtype = compiled_->types.at(name);
    const auto value = values.find(name);
    if (value != values.end() && value->second.shape() == *shape) {
      inputs_[name] = value->second.As(dtype).Clone();
    } else {
      const Tensor& zeros = inputs_[name] = Tensor(dtype, *shape);
      std::memset(zeros.raw(), 0, zeros.bytes());
    }
  }
  const auto types = InferTypes(graph);
  outputs_.clear();
  for (const requant::Output& output : graph.outputs) {
    // Such a shape depends on the data.
    if (!shapes[output.edge]) return Forward();
    outputs_.push_back(Tensor::View(nullptr, types[output.edge], *shapes[output.edge]));
  }
}

void Predictor::SetInput(const std::string& name, const void* data, int64_t count) {
  if (compiled_->dropped.count(name) != 0) return;
  const auto input = inputs_.find(name);
  if (input == inputs_.end()) {
    std::vector<std::string> names;
    names.reserve(inputs_.size());
    for (const auto& entry : inputs_) names.push_back(entry.first);
    Fail("there is no input '{}'. The inputs are {}", name, QuoteList(names));
  }
  const Tensor& tensor = input->second;
  if (count != tensor.size()) {
    Fail("the input '{}' is {}, but {} values were given. MXPredReshape changes its shape", name,
         tensor.shape(), count);
  }
  std::memcpy(tensor.raw(), data, tensor.bytes());
}

void Predictor::Forward() {
  std::vector<NamedTensor> results = compiled_->session.Run(inputs_);
  outputs_.clear();
  for (NamedTensor& result : results) outputs_.push_back(std::move(result.tensor));
}

const Tensor& Predictor::Output(size_t index, bool with_data) {
  if (index >= outputs_.size()) {
    Fail("there is no output {}: the model has {}", index, outputs_.size());
  }
  if (with_data && !outputs_[index].has_data()) Forward();
  return outputs_[index];
}

}  // namespace requant
