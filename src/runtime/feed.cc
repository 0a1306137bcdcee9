#include "runtime/feed.h"

#include <algorithm>

#include "core/dtype.h"
#include "graph/inference/inference.h"
#include "graph/inference/layout_hint.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

std::vector<std::string> InputNames(const Program& program) {
  std::vector<std::string> names;
  names.reserve(program.inputs.size());
  for (const int id : program.inputs) names.push_back(program.graph.nodes[id].name);
  return names;
}

bool Accepts(const Graph& graph, const std::map<std::string, DType>& types) {
  try {
    InferTypes(graph, types);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

void OrderFeed(const Program& program, const Feed& feed, std::vector<Tensor>& inputs) {
  inputs.clear();
  size_t taken = 0;
  for (const int id : program.inputs) {
    const Node& node = program.graph.nodes[id];
    const auto found = feed.find(node.name);
    const Tensor& value = found != feed.end() ? found->second : node.default_value;
    if (value.has_data()) inputs.push_back(value);
    if (found != feed.end()) ++taken;
  }
  if (inputs.size() == program.inputs.size() && taken == feed.size()) return;
  std::vector<std::string> given;
  for (const auto& [name, tensor] : feed) {
    if (tensor.has_data()) given.push_back(name);
  }
  Fail(ErrorKind::kInvalidInput,
       "the model's inputs are {}, but it was given {}. Give one array for each input, by name",
       program.inputs.empty() ? "none" : QuoteList(InputNames(program)),
       given.empty() ? "none" : QuoteList(given));
}

std::vector<DType> InputTypes(const Program& program, const std::vector<Tensor>& inputs) {
  std::map<std::string, DType> given;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Node& node = program.graph.nodes[program.inputs[index]];
    if (!node.dtype && !IsFloating(inputs[index].dtype())) given[node.name] = inputs[index].dtype();
  }
  // Pictures often come as uint8. If float32 does not do either, the error is about what was given.
  if (!given.empty() && !Accepts(program.graph, given) && Accepts(program.graph, {})) given.clear();
  std::vector<DType> types;
  for (const int id : program.inputs) {
    const Node& node = program.graph.nodes[id];
    const auto found = given.find(node.name);
    types.push_back(found != given.end() ? found->second : node.dtype.value_or(DType::kFloat32));
  }
  return types;
}

void RequireDeclaredRanks(const Program& program, const std::vector<Tensor>& inputs) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Node& node = program.graph.nodes[program.inputs[index]];
    const Shape& given = inputs[index].shape();
    if (!node.shape || node.shape->rank() == given.rank()) continue;
    // MXNet has no scalars, and so its users write them as lists of one.
    if (node.shape->rank() == 0 && given == Shape{1}) continue;
    Fail(ErrorKind::kInvalidInput,
         "the input '{}' is declared as {}, with {} axes. Reshape the data, or load the model with "
         "its shape",
         node.name, *node.shape, node.shape->rank());
  }
}

std::string DescribeInputs(const Program& program, const std::vector<Tensor>& inputs) {
  const std::vector<std::string> names = InputNames(program);
  std::string text;
  for (size_t index = 0; index < inputs.size(); ++index) {
    text += Format("{}{} {}", index > 0 ? ", " : "", names[index], inputs[index].shape());
  }
  return inputs.empty() ? "no input" : text;
}

std::string LayoutHint(const Program& program, const std::vector<Tensor>& inputs) {
  const std::vector<std::string> names = InputNames(program);
  std::map<std::string, Shape> shapes;
  for (size_t index = 0; index < inputs.size(); ++index)
    shapes[names[index]] = inputs[index].shape();
  return LayoutHint(program.graph, shapes);
}

Tensor ConvertInput(const Node& input, const Tensor& given, DType dtype) {
  Tensor converted = given.As(dtype);
  if (dtype != given.dtype() && !IsFloating(dtype) &&
      converted.ToVector<double>() != given.ToVector<double>()) {
    Fail(ErrorKind::kInvalidInput,
         "the input '{}' is {}, which cannot hold the {} values that were given. Round them first",
         input.name, dtype, given.dtype());
  }
  return converted;
}

}  // namespace requant
