#include "quantize/weights/tied_tables.h"

#include <cmath>
#include <map>
#include <optional>

#include "graph_pass/quantize/quantized_builder.h"
#include "operator/quantization/ranges.h"
#include "quantize/tuning.h"

namespace requant {
namespace {

/// A quantized layer whose weight is a matrix.
struct MatrixLayer {
  Tensor floats;
  QuantizedEdge codes;
  const ChannelScaling* scaling;
};

std::vector<MatrixLayer> MatrixLayersOf(const Graph& graph, const Recipe& recipe) {
  const Graph& floats = recipe.model.graph();
  std::map<std::string, Tensor> weights;
  for (const Node& node : floats.nodes) {
    if (AttrOf<FWeights>(node) != nullptr)
      weights[node.name] = floats.producer(node.inputs[1]).value;
  }
  std::vector<MatrixLayer> layers;
  for (const Node& node : graph.nodes) {
    if (AttrOf<FWeights>(node) == nullptr || !IsQuantized(node)) continue;
    const auto weight = weights.find(node.name);
    if (weight == weights.end() || weight->second.shape().rank() != 2) continue;
    layers.push_back(
        {weight->second, QuantizedOperand(node, 1), &recipe.nodes.at(node.name).data_scaling});
  }
  return layers;
}

/// Whether the layer's weight is the table, and its codes are close enough to stand for it. They
/// were chosen for the layer's data, and so are not the nearest.
bool CanStandFor(const Graph& graph, const MatrixLayer& layer, const Tensor& table) {
  if (!IsTiedTo(table, layer.floats, *layer.scaling)) return false;
  const Quantized rounded{graph.producer(layer.codes.data).value,
                          graph.producer(layer.codes.min).value,
                          graph.producer(layer.codes.max).value};
  const int64_t cols = table.shape()[1];
  std::vector<float> all_gains = layer.scaling->gains;
  all_gains.resize(cols, 1);
  const float* gains = all_gains.data();
  double signal = 0;
  double noise = 0;
  for (int64_t row = 0; row < table.shape()[0]; ++row) {
    const float* wanted = table.data<float>() + row * cols;
    const int8_t* codes = rounded.data.data<int8_t>() + row * cols;
    const double step = rounded.encoding(row).scale;
    for (int64_t col = 0; col < cols; ++col) {
      const double value = wanted[col];
      const double error = codes[col] * step * gains[col] - value;
      signal += value * value;
      noise += error * error;
    }
  }
  return signal >= noise * std::pow(10, tuning::kLeastSqnrOfTiedTableDb / 10);
}

}  // namespace

bool IsTiedTo(const Tensor& table, const Tensor& weight, const ChannelScaling& scaling) {
  if (weight.shape() != table.shape()) return false;
  const float* wanted = table.data<float>();
  const float* weights = weight.data<float>();
  for (int64_t row = 0, cols = table.shape()[1]; row < table.shape()[0]; ++row) {
    for (int64_t col = 0; col < cols; ++col) {
      const double value = wanted[row * cols + col];
      const double miss = double{weights[row * cols + col]} * scaling.gain(col) - value;
      // Scaling has rounded the weight's last bits.
      if (std::abs(miss) > 1e-5 * std::abs(value) + 1e-30) return false;
    }
  }
  return true;
}

Graph ShareTiedTables(const Graph& graph, const Recipe& recipe, std::set<std::string>& scaled) {
  const std::vector<MatrixLayer> layers = MatrixLayersOf(graph, recipe);
  std::map<int, const MatrixLayer*> ties;
  // The layer's parameters come later in the graph, and are added for their first reader.
  std::map<Edge, std::optional<Edge>> shared;
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (!node.Is("_contrib_quantized_embedding") || recipe.SchemeOf(node.name) != Scheme::kPerRow)
      continue;
    const Tensor& table = graph.producer(graph.producer(node.inputs[1]).inputs[0]).value;
    for (const MatrixLayer& layer : layers) {
      if (!table.has_data() || !CanStandFor(graph, layer, table)) continue;
      ties[id] = &layer;
      for (const Edge part : layer.codes.edges()) shared[part] = std::nullopt;
      if (!layer.scaling->gains.empty()) scaled.insert(node.name);
      break;
    }
  }
  if (ties.empty()) return graph;
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    const auto once = [&](Edge parameter) {
      std::optional<Edge>& added = shared.at(parameter);
      if (!added) added = rewriter.Add(graph.producer(parameter));
      return *added;
    };
    if (shared.count({id, 0}) > 0) return std::vector{once({id, 0})};
    if (const auto tie = ties.find(id); tie != ties.end()) {
      const QuantizedEdge& codes = tie->second->codes;
      const QuantizedEdge table{once(codes.data), once(codes.min), once(codes.max)};
      return AddQuantizedNode(rewriter, node, {rewriter.Map(node.inputs[0]), table});
    }
    const auto source =
        node.Is("_contrib_dequantize") ? ties.find(node.inputs[0].node) : ties.end();
    if (source == ties.end() || source->second->scaling->gains.empty()) return std::nullopt;
    const std::vector<float>& gains = source->second->scaling->gains;
    const std::string& stem = graph.nodes[source->first].name;
    const Edge rows = AddDequantize(rewriter, stem, Mapped(rewriter, QuantizedOperand(node, 0)));
    const Edge factors =
        rewriter.Parameter(stem + "_gains", Tensor({static_cast<int64_t>(gains.size())}, gains));
    return std::vector{rewriter.Call("broadcast_mul", stem + "_unscale", {rows, factors})};
  });
}

}  // namespace requant
