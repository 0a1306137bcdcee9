#include "graph_pass/recurrent.h"

#include <cmath>
#include <numeric>

#include "graph/node_error.h"
#include "graph/rewrite.h"
#include "graph_pass/nearest_codes.h"
#include "operator/recurrent/recurrent.h"
#include "operator/recurrent/rnn.h"

namespace requant {
namespace {

/// Marks the layers of a chosen RNN.
constexpr const char* kChosen = "__chosen__";

bool IsFloatConstant(const Node& node) {
  return node.is_constant() && node.value.dtype() == DType::kFloat32;
}

/// `marks` are added to the attributes of the layers.
Graph Split(const Graph& graph, const std::function<bool(const Node&)>& is_chosen,
            const Attrs& marks) {
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    if (!node.Is("RNN") || !IsFloatConstant(graph.producer(node.inputs[1])) || !is_chosen(node)) {
      return std::nullopt;
    }
    return AtNode(node,
                  [&] { return AddLayersOfRnn(rewriter, node, rewriter.Map(node.inputs), marks); });
  });
}

/// Whether the data's matrix is a small part of the work, and rounding it does much damage.
bool IsBetterInFloat(const Rounded& weight, const Shape& hidden, float data_size) {
  // A gate goes from nearly shut to nearly open within 4.
  constexpr double kMostGateError = 0.25;
  const int64_t inputs = weight.codes.shape()[1];
  const std::vector<float> ends = weight.max.ToVector<float>();
  const double step =
      std::accumulate(ends.begin(), ends.end(), 0.0) / INT8_MAX / static_cast<double>(ends.size());
  return hidden.rank() == 3 && 3 * inputs <= hidden[2] &&
         data_size * step * std::sqrt(static_cast<double>(inputs) / 12) > kMostGateError;
}

Rewriter::Replacement WithInt8Matrices(const Graph& graph, Rewriter& rewriter, const Node& layer,
                                       bool pair_bounded, float data_size) {
  Attrs attrs = layer.attrs;
  attrs.erase(kChosen);
  attrs.erase("float_weight");
  std::vector<Edge> inputs = rewriter.Map(layer.inputs);
  for (const std::string& name : kRecurrentMatrices) {
    const std::optional<int> input = FindInput(layer, name);
    if (!input) continue;
    const Node& matrix = graph.producer(layer.inputs[*input]);
    const Shape& shape = matrix.value.shape();
    if (!IsFloatConstant(matrix) || shape.rank() != 3) return std::nullopt;
    RequireFinite(matrix.value, name.c_str());
    const Rounded rounded =
        RoundToNearest(matrix.value.Reshaped({shape.size(0, 2), shape[2]}), {pair_bounded}, 0, {});
    if (name == "weight" &&
        IsBetterInFloat(rounded, graph.producer(layer.inputs[2]).value.shape(), data_size)) {
      attrs["float_weight"] = "True";
      continue;
    }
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

Graph SplitRnns(const Graph& graph) { return Split(graph, Always, {}); }

Graph QuantizeRecurrent(const Graph& graph, const std::function<bool(const Node&)>& is_chosen,
                        bool pair_bounded,
                        const std::function<float(const std::string&)>& size_of) {
  const Graph layers = Split(graph, is_chosen, {{kChosen, "True"}});
  return Rewrite(layers, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = layers.nodes[id];
    if (!node.Is(kRecurrentOp) || (node.attrs.count(kChosen) == 0 && !is_chosen(node))) {
      return std::nullopt;
    }
    const float size = size_of ? size_of(layers.TensorName(node.inputs[0])) : 0;
    return AtNode(node,
                  [&] { return WithInt8Matrices(layers, rewriter, node, pair_bounded, size); });
  });
}

}  // namespace requant
