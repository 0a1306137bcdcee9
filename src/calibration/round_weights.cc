#include "calibration/round_weights.h"

#include <cfloat>

#include "calibration/error_feedback.h"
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
  double scale = 0;
  double total = 0;
  for (int64_t i = 0; i < count; ++i) {
    scale = std::max(scale, std::abs(double{row[i]}) / INT8_MAX);
    total += std::abs(row[i]);
    // Rounding adds at most one step to a pair, so a sum just below the bound stays within it.
    if (pair_bounded && i % 2 == 1) {
      scale = std::max(scale, std::abs(double{row[i - 1]} + row[i]) / kernel::kPairBound);
    }
  }
  // Rounding adds half a step to a weight at most, and never doubles it.
  const double budget = static_cast<double>(kBiasLimit - 1) / UINT8_MAX;
  return std::max(scale, total / std::max(budget - static_cast<double>(count) / 2, budget / 2));
}

/// Chooses each row's range, and rounds each weight to its nearest code. All three are by row.
Rounded RoundToNearest(const Tensor& rows, bool pair_bounded, float data_scale,
                       const std::vector<float>& bias) {
  const int64_t count = rows.shape()[0];
  const int64_t cols = rows.shape()[1];
  Rounded rounded{Tensor(DType::kInt8, rows.shape()), Tensor(DType::kFloat32, {count}),
                  Tensor(DType::kFloat32, {count})};
  ParallelFor(count, GrainFor(cols), [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) {
      const float* values = rows.data<float>() + row * cols;
      double scale = LeastScale(values, cols, pair_bounded);
      if (data_scale > 0) {
        // With a factor of two to spare, for the correction and for a slightly narrower range.
        scale = std::max(scale, 2 * std::abs(bias[row]) / (double{data_scale} * kBiasLimit));
      }
      // The margin covers the rounding of the scale itself, and of each quotient.
      const Range range =
          SymmetricRange(std::min(scale * (1 + 1e-6), double{FLT_MAX} / 128), DType::kInt8);
      rounded.min.data<float>()[row] = range.min;
      rounded.max.data<float>()[row] = range.max;
      const Encoding encoding = EncodingOf(range, DType::kInt8);
      std::transform(
          values, values + cols, rounded.codes.data<int8_t>() + row * cols,
          [&](float value) { return static_cast<int8_t>(QuantizeValue(value, encoding)); });
    }
  });
  return rounded;
}

/// Rounds again, in the same ranges, for the least error on data like that of `moments`.
void RoundForData(const Tensor& rows, int64_t groups, bool pair_bounded,
                  const InputMoments& moments, const Rounded& rounded, std::vector<float>& bias) {
  const int64_t group_rows = rows.shape()[0] / groups;
  const int64_t cols = rows.shape()[1];
  const Quantized codes{rounded.codes, rounded.min, rounded.max};
  const auto blocks = static_cast<int64_t>(moments.blocks().size());
  std::vector<double> losses(blocks * group_rows);
  ParallelFor(blocks, 1, [&](int64_t begin, int64_t end, int) {
    for (int64_t index = begin; index < end; ++index) {
      const InputMoments::Block& block = moments.blocks()[index];
      const std::optional<ErrorFeedback> feedback = ErrorFeedback::For(block, moments.count());
      for (int64_t i = 0; feedback && i < group_rows; ++i) {
        const int64_t row = block.group * group_rows + i;
        const int64_t first = row * cols + block.first;
        losses[index * group_rows + i] =
            feedback->Round(rows.data<float>() + first, codes.encoding(row), pair_bounded,
                            rounded.codes.data<int8_t>() + first);
      }
    }
  });
  for (int64_t i = 0; i < blocks * group_rows; ++i) {
    bias[moments.blocks()[i / group_rows].group * group_rows + i % group_rows] +=
        static_cast<float>(losses[i]);
  }
}

/// Also corrects `bias`.
Rounded RoundWeight(const Tensor& weight, const WeightMatrix& matrix, const LayerData& data,
                    std::vector<float>& bias) {
  const Tensor rows = matrix.ToRows(weight);
  const bool pair_bounded =
      !kernel::IsDepthwise(matrix.groups(), matrix.group_inputs(), matrix.rows());
  const Rounded rounded = RoundToNearest(rows, pair_bounded, data.scale, bias);
  // In a longer row, only the nearest codes are sure to keep a sum within int32.
  const bool any_codes_fit = matrix.cols() * INT8_MAX * UINT8_MAX < kBiasLimit;
  if (data.moments != nullptr && any_codes_fit) {
    RoundForData(rows, matrix.groups(), pair_bounded, *data.moments, rounded, bias);
  }
  return {matrix.FromRows(rounded.codes), rounded.min.Reshaped(matrix.RangeShape()),
          rounded.max.Reshaped(matrix.RangeShape())};
}

/// In its own range, and so about as fine as the float. The layer takes it to the steps of its
/// sums. One range makes a smaller file, so each channel has its own only where the values lie far
/// apart.
Rounded RoundBias(const std::vector<float>& bias) {
  float largest = 0;
  for (const float value : bias) largest = std::max(largest, std::abs(value));
  const bool far_apart = std::any_of(bias.begin(), bias.end(), [&](float value) {
    return value != 0 && std::abs(value) < largest * 0x1p-20F;
  });
  const auto count = static_cast<int64_t>(bias.size());
  const Shape ranges{far_apart ? count : 1};
  Rounded rounded{Tensor(DType::kInt32, {count}), Tensor(DType::kFloat32, ranges),
                  Tensor(DType::kFloat32, ranges)};
  const Quantized codes{rounded.codes, rounded.min, rounded.max};
  for (int64_t channel = 0; channel < count; ++channel) {
    const int64_t range = far_apart ? channel : 0;
    codes.SetRange({0, far_apart ? std::abs(bias[channel]) : largest}, range);
    rounded.codes.data<int32_t>()[channel] = QuantizeValue(bias[channel], codes.encoding(range));
  }
  return rounded;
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
  if (info.has_bias || data.moments != nullptr) {
    attrs["no_bias"] = "False";
    insert(2, layer.name + "_bias", RoundBias(bias));
  }
  return rewriter.AddAll(Node::Call(layer.op->name, layer.name, attrs, inputs));
}

}  // namespace

Graph RoundWeights(const Graph& graph, const std::map<std::string, LayerData>& layers) {
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    if (AttrOf<FWeights>(node) == nullptr || !IsQuantized(node)) {
      return std::nullopt;
    }
    const auto data = layers.find(node.name);
    return AtNode(node, [&] {
      return WithRoundedWeights(graph, rewriter, node,
                                data != layers.end() ? data->second : LayerData());
    });
  });
}

}  // namespace requant
