#include "interop/onnx/import/dynamic_products.h"

#include <algorithm>
#include <unordered_map>

namespace requant::onnx {
namespace {

/// The shapes of a graph's initializers, and of those around it.
struct Initializers {
  const Shape* Find(const std::string& name) const {
    if (const auto found = own.find(name); found != own.end()) return &found->second;
    return outer != nullptr ? outer->Find(name) : nullptr;
  }

  const Initializers* outer;
  std::unordered_map<std::string, Shape> own = {};
};

class Matcher {
 public:
  Matcher(const GraphProto& graph, const Initializers& initializers) : initializers_(initializers) {
    for (const NodeProto& node : graph.nodes) {
      for (const std::string& name : node.outputs) writers_[name] = &node;
    }
  }

  /// The nodes that replace a Mul of these two tensors. None if it is not the pattern's.
  std::vector<NodeProto> Respell(const std::string& sums, const std::string& scales,
                                 const std::string& result) const {
    const NodeProto* cast = Writer(sums, "Cast", 1);
    const NodeProto* factors = Writer(scales, "Mul", 2);
    if (cast == nullptr || factors == nullptr) return {};
    const NodeProto* conv = Writer(cast->inputs[0], "ConvInteger", 2);
    const NodeProto* product = conv != nullptr ? conv : Writer(cast->inputs[0], "MatMulInteger", 2);
    if (product == nullptr) return {};
    std::vector<std::string> in = product->inputs;
    in.resize(4);
    const size_t own = IsRunTimeScale(factors->inputs[0], in[0]) ? 0 : 1;
    const std::string& data_scale = factors->inputs[own];
    const std::string& weight_scale = factors->inputs[1 - own];
    const Shape* stored = initializers_.Find(weight_scale);
    // A list of scales broadcasts along the last axis, which only in a matrix counts the outputs.
    const bool is_stored =
        stored != nullptr && stored->rank() <= 1 && (conv == nullptr || stored->size() == 1);
    if (!IsRunTimeScale(data_scale, in[0]) || !(is_stored || IsRunTimeScale(weight_scale, in[1])))
      return {};
    const std::string data = result + "/data";
    const std::string weight = result + "/weight";
    return {{"DequantizeLinear", "", {in[0], data_scale, in[2]}, {data}},
            {"DequantizeLinear",
             "",
             {in[1], weight_scale, in[3]},
             {weight},
             {{"axis", int64_t{conv != nullptr ? 0 : -1}}}},
            {conv != nullptr ? "Conv" : "MatMul",
             product->name,
             {data, weight},
             {result},
             product->attributes}};
  }

 private:
  const NodeProto* Writer(const std::string& name, const char* op_type, size_t inputs) const {
    const auto found = writers_.find(name);
    if (found == writers_.end()) return nullptr;
    const NodeProto& node = *found->second;
    return node.op_type == op_type && node.domain.empty() && node.inputs.size() >= inputs ? &node
                                                                                          : nullptr;
  }

  bool IsRunTimeScale(const std::string& scale, const std::string& codes) const {
    const NodeProto* quantizer = Writer(codes, "DynamicQuantizeLinear", 1);
    return quantizer != nullptr && quantizer->outputs.size() > 1 && quantizer->outputs[1] == scale;
  }

  const Initializers& initializers_;
  std::unordered_map<std::string, const NodeProto*> writers_;
};

void Respell(GraphProto& graph, const Initializers* outer) {
  Initializers initializers{outer};
  for (const auto& [name, tensor] : graph.initializers) initializers.own[name] = tensor.shape();
  const Matcher matcher(graph, initializers);
  std::vector<NodeProto> nodes;
  for (NodeProto node : graph.nodes) {
    for (auto& [name, value] : node.attributes) {
      auto* branch = std::get_if<std::shared_ptr<const GraphProto>>(&value);
      if (branch == nullptr || *branch == nullptr) continue;
      const auto copy = std::make_shared<GraphProto>(**branch);
      Respell(*copy, &initializers);
      *branch = copy;
    }
    std::vector<NodeProto> others;
    if (node.op_type == "Mul" && node.inputs.size() == 2 && node.outputs.size() == 1) {
      others = matcher.Respell(node.inputs[0], node.inputs[1], node.outputs[0]);
      if (others.empty()) others = matcher.Respell(node.inputs[1], node.inputs[0], node.outputs[0]);
    }
    if (others.empty()) others.push_back(std::move(node));
    std::move(others.begin(), others.end(), std::back_inserter(nodes));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace

void RespellDynamicProducts(GraphProto& graph) { Respell(graph, nullptr); }

}  // namespace requant::onnx
