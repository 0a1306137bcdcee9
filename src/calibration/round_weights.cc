#include "calibration/round_weights.h"

#include <cfloat>

#include "graph/node_error.h"
#include "graph/rewrite.h"
#include "kernel/integer_conv.h"
#include "operator/nn/weight_matrix.h"
#include "operator/quantization/layer_sums.h"

namespace requant {
namespace {

struct Rounded {
  Tensor codes;
  Tensor min;
  Tensor max;
};

void RequireFinite(const Tensor& values, const char* what) {
  const float* data = values.data<float>();
  if (!std::all_of(data, data + values.size(), [](float value) { return std::isfinite(value); })) {
    Fail(
        "its {} has a value that is NaN or infinite. Check the parameter file, or exclude this "
        "node",
        what);
  }
}

/// The finest scale at which a row of weights still gives exact sums on every kernel.
double LeastScale(const float* row, int64_t count, bool pair_bounded) {
  double largest = 0;
  double total = 0;
  for (int64_t i = 0; i < count; ++i) {
    largest = std::max<double>(largest, std::abs(row[i]));
    total += std::abs(row[i]);
    // Two weights that sum to at most 127 steps are rounded to at most kPairBound.
    if (pair_bounded && i % 2 == 1)
      largest = std::max(largest, std::abs(double{row[i - 1]} + row[i]));
  }
  static_assert(kernel::kPairBound == INT8_MAX + 1);
  // Rounding adds half a step to a weight at most, and never doubles it.
  const double budget = static_cast<double>(kBiasLimit - 1) / UINT8_MAX;
  return std::max(largest / INT8_MAX,
                  total / std::max(budget - static_cast<double>(count) / 2, budget / 2));
}

/// What rounding a row of weights takes from the mean of the layer's result.
double MeanLoss(const WeightMatrix& matrix, int64_t row, const float* values, const int8_t* codes,
                const Encoding& encoding, const InputMeans& means) {
  const int64_t inputs = matrix.group_inputs();
  const int64_t first_channel = row / (matrix.rows() / matrix.groups()) * inputs;
  double loss = 0;
  for (int64_t tap = 0; tap < matrix.taps(); ++tap, values += inputs, codes += inputs) {
    for (int64_t i = 0; i < inputs; ++i) {
      loss += (values[i] - DequantizeValue(codes[i], encoding)) * means.at(tap, first_channel + i);
    }
  }
  // Data with a NaN or an infinity has no mean.
  return std::isfinite(loss) ? loss : 0;
}

/// Also corrects `bias`.
Rounded RoundWeight(const Tensor& weight, const WeightMatrix& matrix, const LayerData& data,
                    std::vector<float>& bias) {
  const Tensor rows = matrix.ToRows(weight);
  const Tensor codes(DType::kInt8, rows.shape());
  const Tensor min(DType::kFloat32, matrix.RangeShape());
  const Tensor max(DType::kFloat32, matrix.RangeShape());
  const int64_t cols = matrix.cols();
  const bool pair_bounded =
      !kernel::IsDepthwise(matrix.groups(), matrix.group_inputs(), matrix.rows());
  ParallelFor(matrix.rows(), GrainFor(cols), [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) {
      const float* values = rows.data<float>() + row * cols;
      double scale = LeastScale(values, cols, pair_bounded);
      if (data.scale > 0) {
        // With a factor of two to spare, for the correction and for a slightly narrower range.
        scale = std::max(scale, 2 * std::abs(bias[row]) / (double{data.scale} * kBiasLimit));
      }
      // The margin covers the rounding of the scale itself, and of each quotient.
      const Range range =
          SymmetricRange(std::min(scale * (1 + 1e-6), double{FLT_MAX} / 128), DType::kInt8);
      min.data<float>()[row] = range.min;
      max.data<float>()[row] = range.max;
      const Encoding encoding = EncodingOf(range, DType::kInt8);
      int8_t* rounded = codes.data<int8_t>() + row * cols;
      std::transform(values, values + cols, rounded, [&](float value) {
        return static_cast<int8_t>(QuantizeValue(value, encoding));
      });
      if (!data.means.empty()) {
        bias[row] +=
            static_cast<float>(MeanLoss(matrix, row, values, rounded, encoding, data.means));
      }
    }
  });
  return {matrix.FromRows(codes), min, max};
}

/// In its own range, and so about as fine as the float. The layer takes it to the steps of its
/// sums.
Rounded RoundBias(const std::vector<float>& bias) {
  float magnitude = 0;
  for (const float value : bias) magnitude = std::max(magnitude, std::abs(value));
  const Encoding encoding = EncodingOf({-magnitude, magnitude}, DType::kInt32);
  const Tensor codes(DType::kInt32, {static_cast<int64_t>(bias.size())});
  std::transform(bias.begin(), bias.end(), codes.data<int32_t>(),
                 [&](float value) { return QuantizeValue(value, encoding); });
  return {codes, Tensor({1}, std::vector{-magnitude}), Tensor({1}, std::vector{magnitude})};
}

std::vector<Edge> WithRoundedWeights(const Graph& graph, Rewriter& rewriter, const Node& layer,
                                     const LayerData& data) {
  const WeightInfo info = (*AttrOf<FWeights>(layer))(layer);
  // Each of the two comes through a quantizer.
  const auto float_input = [&](int input, const char* what) -> const Node& {
    const Node& parameter = graph.producer(graph.producer(layer.inputs[input]).inputs[0]);
    RequireFinite(parameter.value, what);
    return parameter;
  };
  const Node& weight = float_input(1, "weight");
  const WeightMatrix matrix(weight.value.shape(), info);
  std::vector<float> bias = info.has_bias ? float_input(2, "bias").value.ToVector<float>()
                                          : std::vector<float>(matrix.rows());
  if (static_cast<int64_t>(bias.size()) != matrix.rows()) {
    Fail(
        "a bias of {} values does not fit weight {}. Check that the parameter file is this model's",
        bias.size(), weight.value.shape());
  }

  const int data_range = LayerPorts(layer).data_range();
  std::vector<Edge> inputs =
      rewriter.Map({layer.inputs[0], layer.inputs[data_range], layer.inputs[data_range + 1]});
  const auto insert = [&](int input, const std::string& stem, const Rounded& rounded) {
    inputs.insert(inputs.begin() + input, rewriter.Parameter(stem + "_quantize", rounded.codes));
    inputs.push_back(rewriter.Parameter(stem + "_quantize_min", rounded.min));
    inputs.push_back(rewriter.Parameter(stem + "_quantize_max", rounded.max));
  };
  insert(1, weight.name, RoundWeight(weight.value, matrix, data, bias));
  Attrs attrs = layer.attrs;
  if (info.has_bias || !data.means.empty()) {
    attrs["no_bias"] = "False";
    insert(2, layer.name + "_bias", RoundBias(bias));
  }
  return rewriter.AddAll(Node::Call(layer.op->name, layer.name, attrs, inputs));
}

}  // namespace

Graph RoundWeights(const Graph& graph, const std::map<std::string, LayerData>& layers) {
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    if (AttrOf<FWeights>(node) == nullptr || AttrOf<FInferRange>(node) == nullptr)
      return std::nullopt;
    const auto data = layers.find(node.name);
    return AtNode(node, [&] {
      return WithRoundedWeights(graph, rewriter, node,
                                data != layers.end() ? data->second : LayerData());
    });
  });
}

}  // namespace requant
