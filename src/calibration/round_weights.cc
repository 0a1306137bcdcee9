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

Rounded RoundWeight(const Tensor& weight, const WeightInfo& info, const Tensor& bias,
                    float data_scale) {
  RequireFinite(weight, "weight");
  const WeightMatrix matrix(weight.shape(), info);
  const Tensor rows = matrix.ToRows(weight);
  const Tensor codes(DType::kInt8, rows.shape());
  const Tensor min(DType::kFloat32, matrix.RangeShape());
  const Tensor max(DType::kFloat32, matrix.RangeShape());
  const int64_t cols = matrix.cols();
  if (bias.has_data() && bias.size() != matrix.rows()) {
    Fail("bias {} does not fit weight {}. Check that the parameter file is this model's",
         bias.shape(), weight.shape());
  }
  const bool pair_bounded =
      !kernel::IsDepthwise(matrix.groups(), matrix.group_inputs(), matrix.rows());
  ParallelFor(matrix.rows(), GrainFor(cols), [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) {
      const float* values = rows.data<float>() + row * cols;
      double scale = LeastScale(values, cols, pair_bounded);
      if (bias.has_data() && data_scale > 0) {
        // With a factor of two to spare, since the data's range may come out a little narrower.
        scale = std::max(scale,
                         2 * std::abs(bias.data<float>()[row]) / (double{data_scale} * kBiasLimit));
      }
      // The margin covers the rounding of the scale itself, and of each quotient.
      const Range range =
          SymmetricRange(std::min(scale * (1 + 1e-6), double{FLT_MAX} / 128), DType::kInt8);
      min.data<float>()[row] = range.min;
      max.data<float>()[row] = range.max;
      const Encoding encoding = EncodingOf(range, DType::kInt8);
      std::transform(values, values + cols, codes.data<int8_t>() + row * cols, [&](float value) {
        return static_cast<int8_t>(QuantizeValue(value, encoding));
      });
    }
  });
  return {matrix.FromRows(codes), min, max};
}

/// In its own range, and so about as fine as the float. The layer takes it to the steps of its
/// sums.
Rounded RoundBias(const Tensor& bias) {
  RequireFinite(bias, "bias");
  std::vector<float> values = bias.ToVector<float>();
  float magnitude = 0;
  for (const float value : values) magnitude = std::max(magnitude, std::abs(value));
  const Encoding encoding = EncodingOf({-magnitude, magnitude}, DType::kInt32);
  const Tensor codes(DType::kInt32, bias.shape());
  std::transform(values.begin(), values.end(), codes.data<int32_t>(),
                 [&](float value) { return QuantizeValue(value, encoding); });
  return {codes, Tensor({1}, std::vector{-magnitude}), Tensor({1}, std::vector{magnitude})};
}

}  // namespace

Graph RoundWeights(const Graph& graph, const std::map<std::string, float>& data_scales) {
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    Node layer = graph.nodes[id];
    if (AttrOf<FWeights>(layer) == nullptr || AttrOf<FInferRange>(layer) == nullptr)
      return std::nullopt;
    const WeightInfo info = (*AttrOf<FWeights>(layer))(layer);
    const auto float_input = [&](int input) -> const Node& {
      return graph.producer(graph.producer(graph.nodes[id].inputs[input]).inputs[0]);
    };
    layer.inputs = rewriter.Map(layer.inputs);
    const auto replace = [&](int input, int range, const Rounded& rounded) {
      const std::string stem = float_input(input).name + "_quantize";
      layer.inputs[input] = rewriter.Parameter(stem, rounded.codes);
      layer.inputs[range] = rewriter.Parameter(stem + "_min", rounded.min);
      layer.inputs[range + 1] = rewriter.Parameter(stem + "_max", rounded.max);
    };
    AtNode(layer, [&] {
      const LayerPorts ports(layer);
      const Tensor bias = info.has_bias ? float_input(2).value : Tensor();
      if (info.has_bias) replace(2, ports.bias_range(), RoundBias(bias));
      const auto scale = data_scales.find(layer.name);
      replace(1, ports.weight_range(),
              RoundWeight(float_input(1).value, info, bias,
                          scale != data_scales.end() ? scale->second : 0));
    });
    return rewriter.AddAll(layer);
  });
}

}  // namespace requant
