#include <algorithm>
#include <unordered_set>
#include <utility>

#include "format/file/text.h"
#include "format/symbol/stock_operators.h"
#include "format/symbol/symbol_graph.h"
#include "graph/parameter_values.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op_attrs.h"
#include "requant/plugin/parameter.h"

namespace requant::mxnet {
namespace {

constexpr int64_t kWrittenVersion = 10901;

/// The variables that training changes without a gradient, which MXNet keeps apart.
std::vector<bool> FindAuxiliaryStates(const Graph& graph) {
  std::vector<bool> auxiliary(graph.size());
  for (const Node& node : graph.nodes) {
    if (node.op == nullptr) continue;
    const Names names = node.op->InputNames(node);
    for (size_t input = 0; input < names.size(); ++input) {
      if (StartsWith(names[input], "moving_")) auxiliary[node.inputs[input].node] = true;
    }
  }
  return auxiliary;
}

bool NeedsStamp(const Graph& graph) {
  const auto is_renamed = [&](const Output& out) { return out.name != graph.TensorName(out.edge); };
  const auto is_ours = [](const Node& node) {
    return IsQuantizedOrOurs(node) || node.dtype == DType::kFloat64 || WhatStockLacks(node);
  };
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), is_ours) ||
         std::any_of(graph.outputs.begin(), graph.outputs.end(), is_renamed);
}

Symbol ExportSymbol(const Graph& graph) {
  Symbol symbol;
  symbol.mxnet_version = kWrittenVersion;
  const auto append = [&](SymbolNode node) { return symbol.Add(std::move(node)).node; };
  std::unordered_set<std::string> names;
  for (const Node& node : graph.nodes) names.insert(node.name);

  std::vector<int> new_id;
  for (const Node& node : graph.nodes) {
    if (node.op == nullptr) {
      new_id.push_back(append(ExportVariable(node)));
      continue;
    }
    SymbolNode call{node.op->name, node.name, node.attrs, {}};
    // MXNet would take the type at its word, but the parameters are float32 by now.
    if (const auto type = call.attrs.find("dtype");
        type != call.attrs.end() && !IsQuantizedOrOurs(node) &&
        (type->second == "float16" || type->second == "float64")) {
      type->second = "float32";
    }
    for (const Edge input : node.inputs) call.inputs.push_back({new_id[input.node], input.index});
    // Stock MXNet insists on the labels, though it does not read them at inference.
    for (const std::string& input : node.op->training_input_names()) {
      std::string name = node.name + "_" + input;
      while (!names.insert(name).second) name += '_';
      call.inputs.push_back({append({SymbolNode::kVariable, name, {}, {}}), 0});
    }
    new_id.push_back(append(std::move(call)));
  }
  if (NeedsStamp(graph)) symbol.stamp.emplace();
  for (const Output& output : graph.outputs) {
    symbol.heads.push_back({new_id[output.edge.node], output.edge.index});
    if (symbol.stamp) symbol.stamp->output_names.push_back(output.name);
  }
  return symbol;
}

}  // namespace

SymbolNode ExportVariable(const Node& node) {
  Attrs attrs;
  if (node.dtype && (node.is_input() || *node.dtype != DType::kFloat32)) {
    attrs["__dtype__"] = std::to_string(static_cast<int>(*node.dtype));
  }
  if (node.is_input()) attrs[kInputMark] = "True";
  // Parameters too: MXNet cannot infer the shape of one that is reshaped before a layer reads it.
  if (node.shape) {
    Shape shape = *node.shape;
    std::replace(shape.begin(), shape.end(), Shape::kOpen, int64_t{0});
    attrs["__shape__"] = FieldText(shape);
  }
  return {SymbolNode::kVariable, node.name, std::move(attrs), {}};
}

bool IsQuantizedOrOurs(const Node& node) {
  return node.op != nullptr && (IsQuantized(node) || StartsWith(node.op->name, "_requant_") ||
                                node.Is("_contrib_dequantize"));
}

ExportedGraph ExportGraph(const Graph& graph) {
  ExportedGraph exported{ExportSymbol(graph), {}};
  const std::vector<bool> auxiliary = FindAuxiliaryStates(graph);
  RequireParameterValues(graph);
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    const Tensor& value = node.is_parameter ? node.value : node.default_value;
    if (value.has_data())
      exported.arrays.push_back({(auxiliary[id] ? "aux:" : "arg:") + node.name, value});
  }
  return exported;
}

}  // namespace requant::mxnet
