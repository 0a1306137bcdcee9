#include "graph_pass/quantize/recurrent.h"

#include <algorithm>
#include <set>

#include "graph/node_error.h"
#include "graph/rewrite.h"
#include "operator/recurrent/recurrent.h"
#include "operator/recurrent/rnn.h"

namespace requant {
namespace {

bool IsFloatConstant(const Node& node) {
  return node.is_constant() && node.value.dtype() == DType::kFloat32;
}

Scheme SchemeIn(const std::map<std::string, NodeRecipe>& nodes, const Node& node) {
  const auto found = nodes.find(node.name);
  return found != nodes.end() ? found->second.scheme : Scheme::kFloat;
}

Graph Split(const Graph& graph, const std::function<bool(const Node&)>& is_chosen) {
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    if (!node.Is("RNN") || !HasConstantMatrices(graph, node) || !is_chosen(node)) {
      return std::nullopt;
    }
    return AtNode(node, [&] { return AddLayersOfRnn(rewriter, node, rewriter.Map(node.inputs)); });
  });
}

std::vector<Edge> WithInt8Matrices(const Graph& graph, Rewriter& rewriter, const Node& layer,
                                   Scheme scheme, bool pair_bounded) {
  Attrs attrs = layer.attrs;
  attrs.erase("float_weight");
  std::vector<Edge> inputs = rewriter.Map(layer.inputs);
  for (const std::string& name : kRecurrentMatrices) {
    const std::optional<int> input = FindInput(layer, name);
    if (!input) continue;
    if (name == "weight" && scheme == Scheme::kPerRowState) {
      attrs["float_weight"] = "True";
      continue;
    }
    const Node& matrix = graph.producer(layer.inputs[*input]);
    const Shape& shape = matrix.value.shape();
    const Rounded rounded = RoundRecurrentMatrix(matrix.value, pair_bounded);
    const auto constant = [&](const char* ending, const Tensor& value, int64_t cols) {
      return rewriter.Parameter(matrix.name + ending, value.Reshaped({shape[0], shape[1], cols}));
    };
    inputs[*input] = constant("_quantize", rounded.codes, shape[2]);
    inputs.push_back(constant("_quantize_min", rounded.min, 1));
    inputs.push_back(constant("_quantize_max", rounded.max, 1));
  }
  return rewriter.AddAll(Node::Call(kQuantizedRecurrentOp, layer.name, attrs, inputs));
}

}  // namespace

bool HasConstantMatrices(const Graph& graph, const Node& layer) {
  if (layer.Is("RNN")) return IsFloatConstant(graph.producer(layer.inputs[1]));
  return std::all_of(kRecurrentMatrices.begin(), kRecurrentMatrices.end(), [&](const auto& name) {
    const std::optional<int> input = FindInput(layer, name);
    if (!input) return true;
    const Node& matrix = graph.producer(layer.inputs[*input]);
    return IsFloatConstant(matrix) && matrix.value.shape().rank() == 3;
  });
}

Graph SplitRnns(const Graph& graph) { return Split(graph, Always); }

Graph SplitChosenRnns(const Graph& graph, std::map<std::string, NodeRecipe>& nodes) {
  Graph layers =
      Split(graph, [&](const Node& stack) { return SchemeIn(nodes, stack) != Scheme::kFloat; });
  std::set<std::string> old_layers;
  for (const Node& node : graph.nodes) {
    if (node.Is(kRecurrentOp)) old_layers.insert(node.name);
  }
  for (const Node& node : layers.nodes) {
    if (node.Is(kRecurrentOp) && old_layers.count(node.name) == 0) {
      nodes[node.name] = {Scheme::kPerRow, "it is a recurrent layer"};
    }
  }
  return layers;
}

Rounded RoundRecurrentMatrix(const Tensor& matrix, bool pair_bounded) {
  RequireFinite(matrix, "weight");
  const Shape& shape = matrix.shape();
  return RoundToNearest(matrix.Reshaped({shape.size(0, 2), shape[2]}), {pair_bounded}, 0, {});
}

Graph QuantizeRecurrent(const Graph& graph, std::map<std::string, NodeRecipe> nodes,
                        bool pair_bounded) {
  const Graph layers = SplitChosenRnns(graph, nodes);
  return Rewrite(layers, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = layers.nodes[id];
    const Scheme scheme = SchemeIn(nodes, node);
    if (!node.Is(kRecurrentOp) || scheme == Scheme::kFloat || !HasConstantMatrices(layers, node)) {
      return std::nullopt;
    }
    return AtNode(node,
                  [&] { return WithInt8Matrices(layers, rewriter, node, scheme, pair_bounded); });
  });
}

}  // namespace requant
