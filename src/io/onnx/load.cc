#include "io/onnx/load.h"

#include <algorithm>

#include "io/declared_shapes.h"
#include "io/input_file.h"
#include "io/onnx/graph_import.h"
#include "io/onnx/reader.h"

namespace requant::onnx {
namespace {

/// A name is that of a tensor, or else of a node, which stands for its first output.
std::vector<ValueInfo> ChosenOutputs(const GraphProto& graph,
                                     const std::vector<std::string>& names) {
  std::map<std::string, ValueInfo> known;
  for (const NodeProto& node : graph.nodes) {
    if (!node.outputs.empty()) known[node.name] = {node.outputs[0]};
  }
  for (const NodeProto& node : graph.nodes) {
    for (const std::string& name : node.outputs) known[name] = {name};
  }
  for (const auto* infos : {&graph.inputs, &graph.outputs}) {
    for (const ValueInfo& info : *infos) known[info.name] = info;
  }
  std::vector<ValueInfo> outputs;
  for (const std::string& name : names) {
    if (name.empty() || known.count(name) == 0) {
      Fail("it has no tensor or node '{}' to take as an output. Use a name from the file", name);
    }
    outputs.push_back(known[name]);
  }
  return outputs;
}

/// Translations already go by the ranks that the user asks for.
void ApplyShapes(GraphProto& graph, const std::map<std::string, Shape>& shapes) {
  for (ValueInfo& input : graph.inputs) {
    const auto found = shapes.find(input.name);
    if (found == shapes.end() || found->second == input.shape) continue;
    const Shape& shape = found->second;
    input.shape = shape;
    input.axis_names.resize(input.axis_names.empty() ? 0 : shape.rank());
    for (size_t axis = 0; axis < input.axis_names.size(); ++axis) {
      if (shape[static_cast<int>(axis)] != Shape::kOpen) input.axis_names[axis].clear();
    }
    // What the file declares of its outputs was for other inputs.
    for (ValueInfo& output : graph.outputs) output = {output.name, output.dtype};
  }
}

Graph Translate(ModelProto model, const LoadOptions& options) {
  constexpr int64_t kOldestOpset = 7;
  const auto opset = model.opsets.find("");
  if (model.opsets.empty() || (opset != model.opsets.end() && opset->second < kOldestOpset)) {
    Fail(
        "its opset is {}, and those before {} are not supported. Convert it with "
        "onnx.version_converter",
        model.opsets.empty() ? 1 : opset->second, kOldestOpset);
  }
  const bool is_cut = !options.outputs.empty();
  if (is_cut) model.graph.outputs = ChosenOutputs(model.graph, options.outputs);
  ApplyShapes(model.graph, options.shapes);
  return GraphImport(model.opsets).Import(std::move(model.graph), is_cut);
}

}  // namespace

Graph LoadModel(const std::string& path, const LoadOptions& options) {
  const InputFile readable(path);
  return InFile(path, [&] {
    if (!options.params.empty()) Fail("an ONNX model names its own data. Leave out --params");
    Graph graph = Translate(ReadModel(path), options);
    SettleInputShapes(graph, options.shapes);
    return graph;
  });
}

}  // namespace requant::onnx
