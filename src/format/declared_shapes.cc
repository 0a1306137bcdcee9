#include "format/declared_shapes.h"

#include <algorithm>

#include "graph/inference/inference.h"
#include "graph/inference/layout_hint.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

using ShapesByName = std::map<std::string, Shape>;

void ApplyRequested(Graph& graph, ShapesByName requested) {
  std::vector<std::string> inputs;
  for (Node& node : graph.nodes) {
    if (!node.is_input()) continue;
    inputs.push_back(node.name);
    const auto entry = requested.extract(node.name);
    if (entry.empty()) continue;
    const Shape& shape = entry.mapped();
    if (std::any_of(shape.begin(), shape.end(), [](int64_t n) { return n < Shape::kOpen; })) {
      Fail(ErrorKind::kInvalidOption, "the shape {} for '{}' has a negative extent", shape,
           node.name);
    }
    node.shape = shape;
  }
  if (!requested.empty()) {
    Fail(ErrorKind::kInvalidOption,
         "a shape is given for '{}', which is not an input. The inputs are {}",
         requested.begin()->first, inputs.empty() ? "none" : QuoteList(inputs, 20));
  }
}

ShapesByName DeclaredShapes(const Graph& graph) {
  ShapesByName shapes;
  for (const Node& node : graph.nodes) {
    if (node.is_input() && node.shape) shapes[node.name] = *node.shape;
  }
  return shapes;
}

std::optional<std::string> InferenceError(const Graph& graph) {
  try {
    InferFacts(graph);
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

/// Whether the graph would work with some other values in its parameter file.
bool FitsOtherParameters(Graph graph) {
  for (Node& node : graph.nodes) {
    if (node.is_constant()) node.shape.reset();
  }
  return !InferenceError(graph);
}

}  // namespace

void SettleInputShapes(Graph& graph, const ShapesByName& requested) {
  ApplyRequested(graph, requested);
  std::optional<std::string> error = InferenceError(graph);
  if (error && !FitsOtherParameters(graph)) {
    for (Node& node : graph.nodes) {
      if (node.op == nullptr && !node.is_constant() && requested.count(node.name) == 0) {
        node.shape.reset();
      }
    }
    error = InferenceError(graph);
  }
  if (!error) return;
  std::string inputs;
  for (const auto& [name, shape] : DeclaredShapes(graph)) {
    inputs += Format("{} {}={}", inputs.empty() ? ", for" : "", name, shape);
  }
  Fail(requested.empty() ? ErrorKind::kOther : ErrorKind::kInvalidOption,
       "the shapes do not fit{}: {}{}", inputs, *error,
       requested.empty() ? "" : LayoutHint(graph, DeclaredShapes(graph)));
}

}  // namespace requant
