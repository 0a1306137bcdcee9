#include "interop/onnx/import/load.h"

#include <algorithm>
#include <utility>

#include "format/declared_shapes.h"
#include "format/file/input_file.h"
#include "format/output_names.h"
#include "graph_pass/quantize/grouped_nodes.h"
#include "graph_pass/quantize/lower_linear.h"
#include "graph_pass/simplify/join_layer_norms.h"
#include "interop/onnx/file/reader.h"
#include "interop/onnx/import/dynamic_products.h"
#include "interop/onnx/import/graph_import.h"
#include "interop/onnx/import/input_defaults.h"
#include "interop/onnx/import/random_seeds.h"

namespace requant::onnx {
namespace {

std::vector<ValueInfo> ChosenOutputs(const GraphProto& graph,
                                     const std::vector<std::string>& wanted) {
  std::vector<NodeNames> names;
  names.reserve(graph.nodes.size() + graph.inputs.size());
  for (const NodeProto& node : graph.nodes) names.push_back({node.name, node.outputs});
  for (const ValueInfo& input : graph.inputs) names.push_back({"", {input.name}});
  std::vector<ValueInfo> outputs;
  for (const Output& found : FindOutputs(wanted, names)) {
    const auto declared =
        std::find_if(graph.outputs.begin(), graph.outputs.end(),
                     [&](const ValueInfo& info) { return info.name == found.name; });
    outputs.push_back(declared != graph.outputs.end() ? *declared : ValueInfo{found.name});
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

Graph Translate(ModelProto model, const LoadOptions& options, Metadata& metadata) {
  constexpr int64_t kOldestOpset = 7;
  const auto opset = model.opsets.find("");
  if (model.opsets.empty() || (opset != model.opsets.end() && opset->second < kOldestOpset)) {
    Fail(ErrorKind::kUnsupported,
         "its opset is {}, and those before {} are not supported. Convert it with "
         "onnx.version_converter",
         model.opsets.empty() ? 1 : opset->second, kOldestOpset);
  }
  const bool is_cut = !options.outputs.empty();
  if (is_cut) model.graph.outputs = ChosenOutputs(model.graph, options.outputs);
  ApplyShapes(model.graph, options.shapes);
  Feed defaults = TakeInputDefaults(model, options.shapes);
  const ListedParameters listed(model);
  SeedRandomNodes(model.graph, defaults);
  RespellDynamicProducts(model.graph);
  Graph graph =
      GraphImport(model.opsets).Import(std::move(model.graph), is_cut, metadata.onnx_operators);
  for (Node& node : graph.nodes) {
    const auto found = node.is_input() ? defaults.find(node.name) : defaults.end();
    if (found != defaults.end())
      node.default_value = found->second.As(node.dtype.value_or(DType::kFloat32));
  }
  graph = LowerLinearQuantization(LowerBlockedWeights(JoinLayerNorms(graph)));
  metadata.listed_parameters = listed.KeptIn(graph);
  return graph;
}

}  // namespace

Model LoadModel(const std::string& path, const LoadOptions& options) {
  const InputFile readable(path);
  return ReadingFile(path, [&] {
    if (!options.params.empty()) {
      Fail(ErrorKind::kInvalidOption, "an ONNX model names its own data. Leave out {}",
           OptionName("LoadOptions::params"));
    }
    ModelProto file = ReadModel(path);
    Metadata metadata = std::exchange(file.metadata, {});
    Graph graph = Translate(std::move(file), options, metadata);
    SettleInputShapes(graph, options.shapes);
    return Model(std::move(graph), std::move(metadata));
  });
}

}  // namespace requant::onnx
