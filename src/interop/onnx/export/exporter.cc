#include "interop/onnx/export/exporter.h"

#include <algorithm>
#include <unordered_set>

#include "graph/inference/inference.h"
#include "graph/inference/layout_hint.h"
#include "graph/node_error.h"
#include "graph/subgraphs.h"

namespace requant::onnx {
namespace {

using NameSet = std::unordered_set<std::string>;

void AddReads(const NodeProto& node, NameSet& read) {
  read.insert(node.inputs.begin(), node.inputs.end());
  for (const auto& [name, attribute] : node.attributes) {
    const auto* subgraph = std::get_if<std::shared_ptr<const GraphProto>>(&attribute);
    if (subgraph == nullptr) continue;
    for (const NodeProto& inner : (*subgraph)->nodes) AddReads(inner, read);
  }
}

/// Whether a declared shape can be true of a tensor. It cannot where the inputs were given others.
bool Agrees(const Shape& declared, const Shape& inferred) {
  const auto agree = [](int64_t a, int64_t b) {
    return a == b || a == Shape::kOpen || b == Shape::kOpen;
  };
  return std::equal(declared.begin(), declared.end(), inferred.begin(), inferred.end(), agree);
}

}  // namespace

Exporter::Exporter(const Graph& source)
    : graph(source), types(InferTypes(source)), facts(InferFacts(source)), values(source) {}

GraphProto Exporter::Run() && {
  GraphProto result{"model", {}, {}, {}, {}};
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (!node.is_input()) continue;
    values[{id, 0}] = NewName(node.name);
    result.inputs.push_back({node.name, types[{id, 0}], node.shape, node.axis_names});
    const Shape extents = facts[{id, 0}].shape.value_or(Shape());
    for (int axis = 0; axis < std::min(extents.rank(), static_cast<int>(node.axis_names.size()));
         ++axis) {
      if (IsOpen(extents[axis])) extent_names_.emplace(extents[axis], node.axis_names[axis]);
    }
  }
  for (const Output& output : graph.outputs) {
    if (NewName(output.name) != output.name && values[output.edge] != output.name) {
      Fail("an input and an output are both called '{}', which ONNX forbids", output.name);
    }
  }
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (!node.is_parameter) continue;
    initializers_.push_back({values[{id, 0}] = NewName(node.name), node.value});
  }
  AddCalls(OutermostCalls(graph));
  for (const Output& output : graph.outputs) {
    if (values[output.edge] != output.name) {
      nodes.push_back({"Identity", NewName(output.name), {values[output.edge]}, {output.name}});
    }
    result.outputs.push_back(Describe(output));
  }
  result.nodes = std::move(nodes);
  result.initializers = std::move(initializers_);
  DropUnused(result);
  return result;
}

Value Exporter::NewName(const std::string& stem) {
  Value name = stem;
  while (!name_counts_.emplace(name, 0).second) name = Format("{}_{}", stem, ++name_counts_[stem]);
  return name;
}

Value Exporter::Constant(const std::string& stem, const Tensor& value) {
  const auto bytes_of = [](const Tensor& tensor) {
    return std::string_view(static_cast<const char*>(tensor.raw()), tensor.bytes());
  };
  const Tensor plain = value.As(Layout::kRowMajor);
  const size_t hash = std::hash<std::string_view>()(bytes_of(plain));
  for (auto [entry, end] = constants_.equal_range(hash); entry != end; ++entry) {
    const auto& [name, other] = initializers_[entry->second];
    if (other.dtype() == plain.dtype() && other.shape() == plain.shape() &&
        bytes_of(other) == bytes_of(plain)) {
      return name;
    }
  }
  constants_.emplace(hash, initializers_.size());
  initializers_.push_back({NewName(stem + "/constant"), plain});
  return initializers_.back().name;
}

void Exporter::AddCalls(const std::vector<int>& ids) {
  for (const int id : ids) {
    if (!ControlFlowOf(graph.nodes[id]).is_argument) AtNode(graph.nodes[id], [&] { AddCall(id); });
  }
}

void Exporter::AddCall(int id) {
  const Node& node = graph.nodes[id];
  const size_t first_node = nodes.size();
  Translation t(*this, id);
  const Values results = (*TranslatorOf(node))(t);
  if (static_cast<int>(results.size()) != node.num_outputs) {
    Fail("its translation gives {} of {} outputs", results.size(), node.num_outputs);
  }
  for (int index = 0; index < node.num_outputs; ++index) values[{id, index}] = results[index];
  NameResults(id, first_node);
}

/// Gives the node's name and its tensors' names to the ONNX nodes that make its results.
void Exporter::NameResults(int id, size_t first_node) {
  const Node& node = graph.nodes[id];
  NameSet read;
  for (size_t made = first_node; made < nodes.size(); ++made) AddReads(nodes[made], read);
  for (Edge edge{id, 0}; edge.index < node.num_outputs; ++edge.index) {
    const Value result = values[edge];
    for (size_t made = first_node; made < nodes.size() && read.count(result) == 0; ++made) {
      Values& outputs = nodes[made].outputs;
      const auto place = std::find(outputs.begin(), outputs.end(), result);
      if (place == outputs.end()) continue;
      const auto output = std::find_if(graph.outputs.begin(), graph.outputs.end(),
                                       [&](const Output& any) { return any.edge == edge; });
      *place = output != graph.outputs.end() ? output->name : NewName(graph.TensorName(edge));
      if (edge.index == 0) nodes[made].name = NewName(node.name);
      for (Edge same{id, 0}; same.index < node.num_outputs; ++same.index) {
        if (values[same] == result) values[same] = *place;
      }
    }
    read.insert(values[edge]);
  }
}

ValueInfo Exporter::Describe(const Output& output) const {
  const std::optional<Shape> inferred = WithoutNames(facts[output.edge].shape);
  if (output.shape && (!inferred || Agrees(*output.shape, *inferred))) {
    return {output.name, types[output.edge], output.shape, output.axis_names};
  }
  return {output.name, types[output.edge], inferred, AxisNames(output.edge)};
}

std::vector<std::string> Exporter::AxisNames(Edge edge) const {
  std::vector<std::string> names;
  for (const int64_t extent : facts[edge].shape.value_or(Shape())) {
    const auto found = extent_names_.find(extent);
    names.push_back(found != extent_names_.end() ? found->second : "");
  }
  return names;
}

void DropUnused(GraphProto& graph) {
  NameSet read;
  for (const ValueInfo& output : graph.outputs) read.insert(output.name);
  const auto is_read = [&](const Value& value) { return read.count(value) > 0; };
  std::vector<NodeProto> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::none_of(node->outputs.begin(), node->outputs.end(), is_read)) continue;
    AddReads(*node, read);
    kept.push_back(std::move(*node));
  }
  graph.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
  std::vector<NamedTensor>& constants = graph.initializers;
  constants.erase(std::remove_if(constants.begin(), constants.end(),
                                 [&](const NamedTensor& tensor) { return !is_read(tensor.name); }),
                  constants.end());
}

std::string AskForShapes(const Graph& graph) {
  std::vector<std::string> unshaped;
  std::vector<std::string> all;
  std::string example;
  for (const Node& node : graph.nodes) {
    if (node.is_input()) all.push_back(node.name);
    if (!node.is_input() || node.shape) continue;
    if (unshaped.empty()) example = ShapeExample(node.name, node.dtype, std::nullopt);
    unshaped.push_back(node.name);
  }
  if (unshaped.empty()) {
    return Format(
        "Give {} a shape without open extents with {}, or save the model as NAME-symbol.json",
        QuoteList(all), OptionName("LoadOptions::shapes"));
  }
  return Format("Give the shape of {}, as in {}, where -1 stays open", QuoteList(unshaped),
                example);
}

}  // namespace requant::onnx
