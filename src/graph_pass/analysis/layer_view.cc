#include "graph_pass/analysis/layer_view.h"

#include <cmath>

#include "operator/nn/layer.h"

namespace requant {

FloatLayers::FloatLayers(const Graph& graph) : graph_(graph) {
  for (const Node& node : graph.nodes) {
    if (AttrOf<FWeights>(node) != nullptr) ++reader_counts_[{node.op, node.inputs[1]}];
  }
}

std::optional<FloatLayerView> FloatLayers::ViewOf(const Node& node) const {
  if (!IsPlainFloatLayer(node)) return std::nullopt;
  for (size_t input = 1; input < node.inputs.size(); ++input) {
    if (!graph_.producer(node.inputs[input]).is_constant()) return std::nullopt;
  }
  if (reader_counts_.at({node.op, node.inputs[1]}) > 1) return std::nullopt;
  const WeightInfo info = WeightInfoOf(node);
  return FloatLayerView(node, graph_.producer(node.inputs[1]),
                        info.has_bias ? &graph_.producer(node.inputs[2]) : nullptr, info);
}

template <class Visit>
void FloatLayerView::ForEachWeight(const Tensor& rows, int64_t row, const Visit& visit) const {
  const int64_t inputs = matrix_.group_inputs();
  const int64_t first = row / (matrix_.rows() / matrix_.groups()) * inputs;
  float* weights = rows.data<float>() + row * matrix_.cols();
  for (int64_t tap = 0; tap < matrix_.taps(); ++tap, weights += inputs) {
    for (int64_t input = 0; input < inputs; ++input) visit(weights[input], first + input);
  }
}

std::vector<float> FloatLayerView::InputWeights() const {
  const Tensor rows = matrix_.ToRows(weight_.value);
  std::vector<float> squares(input_channels());
  for (int64_t row = 0; row < matrix_.rows(); ++row) {
    double energy = 0;
    ForEachWeight(rows, row, [&](float weight, int64_t) { energy += double{weight} * weight; });
    const auto inverse = static_cast<float>(1 / std::sqrt(energy));
    if (!std::isnormal(inverse)) continue;
    ForEachWeight(rows, row, [&](float weight, int64_t channel) {
      squares[channel] += (weight * inverse) * (weight * inverse);
    });
  }
  for (float& square : squares) square = std::sqrt(square);
  return squares;
}

Edge FloatLayerView::AddScaled(GraphBuilder& builder, Edge data, const ChannelScaling& in,
                               const std::vector<float>& out_gains) const {
  const Tensor rows = matrix_.ToRows(weight_.value);
  std::vector<float> bias =
      bias_ != nullptr ? bias_->value.ToVector<float>() : std::vector<float>(matrix_.rows());
  for (int64_t row = 0; row < matrix_.rows(); ++row) {
    const float gain = out_gains.empty() ? 1 : out_gains[row];
    double shifted = bias[row];
    ForEachWeight(rows, row, [&](float& weight, int64_t channel) {
      shifted += double{weight} * in.centre(channel);
      weight *= gain / in.gain(channel);
    });
    bias[row] = static_cast<float>(shifted * gain);
  }
  std::vector<Edge> inputs{data, builder.Parameter(weight_.name, matrix_.FromRows(rows))};
  Attrs attrs = node_.attrs;
  if (bias_ != nullptr || !in.centres.empty()) {
    attrs["no_bias"] = "False";
    inputs.push_back(builder.Parameter(bias_ != nullptr ? bias_->name : node_.name + "_bias",
                                       Tensor({matrix_.rows()}, bias)));
  }
  return builder.Call(node_.op->name, node_.name, inputs, attrs);
}

bool HasUnknownWeights(const Graph& graph, const Node& node) {
  return AttrOf<FWeights>(node) != nullptr &&
         !std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                      [&](Edge input) { return graph.producer(input).is_constant(); });
}

}  // namespace requant
