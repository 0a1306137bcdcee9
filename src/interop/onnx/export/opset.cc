#include "interop/onnx/export/opset.h"

#include <algorithm>

#include "format/file/text.h"
#include "interop/onnx/export/translation.h"
#include "interop/onnx/import/needed_nodes.h"

namespace requant::onnx {
namespace {

int64_t LeastOpset(const GraphProto& graph) {
  int64_t opset = kWrittenOpset;
  for (const NodeProto& node : graph.nodes) {
    const auto note = node.attributes.find(kLeastOpsetNote);
    if (note != node.attributes.end()) opset = std::max(opset, std::get<int64_t>(note->second));
    for (const GraphProto* subgraph : Subgraphs(node))
      opset = std::max(opset, LeastOpset(*subgraph));
  }
  return opset;
}

void AddDomains(const GraphProto& graph, std::map<std::string, int64_t>& opsets) {
  for (const NodeProto& node : graph.nodes) {
    opsets.emplace(node.domain, 1);
    for (const GraphProto* subgraph : Subgraphs(node)) AddDomains(*subgraph, opsets);
  }
}

/// From opset 18 on, axes are an input and Split counts its parts. From 20 on, "bilinear" is
/// "linear", and DFT's axis is an input.
void RespellFor(int64_t opset, GraphProto& graph) {
  for (NodeProto& node : graph.nodes) {
    Attributes& attributes = node.attributes;
    attributes.erase(kLeastOpsetNote);
    if (StartsWith(node.op_type, "Reduce") && attributes.count("axes") != 0) {
      const Ints axes = std::get<Ints>(attributes.extract("axes").mapped());
      node.inputs.push_back(node.outputs[0] + "/listed_axes");
      graph.initializers.push_back(
          {node.inputs.back(), Tensor({static_cast<int64_t>(axes.size())}, axes)});
    } else if (node.op_type == "Split" && node.inputs.size() == 1) {
      attributes["num_outputs"] = static_cast<int64_t>(node.outputs.size());
    } else if (node.op_type == "DFT" && opset >= 20 && attributes.count("axis") != 0) {
      const Ints axis{std::get<int64_t>(attributes.extract("axis").mapped())};
      node.inputs.resize(2);
      node.inputs.push_back(node.outputs[0] + "/axis");
      graph.initializers.push_back({node.inputs.back(), Tensor({}, axis)});
    } else if (node.op_type == "GridSample" && opset >= 20) {
      auto& mode = std::get<std::string>(
          attributes.try_emplace("mode", std::string("linear")).first->second);
      if (StartsWith(mode, "bi")) mode.erase(0, 2);
    }
    for (auto& [name, value] : attributes) {
      auto* subgraph = std::get_if<std::shared_ptr<const GraphProto>>(&value);
      if (subgraph == nullptr) continue;
      GraphProto copy = **subgraph;
      RespellFor(opset, copy);
      *subgraph = std::make_shared<const GraphProto>(std::move(copy));
    }
  }
}

}  // namespace

void SettleOpset(ModelProto& model) {
  const int64_t opset = model.opsets[""] = LeastOpset(model.graph);
  AddDomains(model.graph, model.opsets);
  model.ir_version = opset < 19 ? 8 : opset < 21 ? 9 : 10;
  if (opset > kWrittenOpset) RespellFor(opset, model.graph);
}

}  // namespace requant::onnx
