#include "graph_pass/quantize/nearest_codes.h"

#include <cfloat>

#include "kernel/conv/integer_conv.h"
#include "operator/quantization/layer_sums.h"

namespace requant {
namespace {

/// The finest scale at which a row of weights still gives exact sums on every kernel.
double LeastScale(const float* row, int64_t count, const WeightGrid& grid) {
  double scale = 0;
  double total = 0;
  for (int64_t i = 0; i < count; ++i) {
    scale = std::max(scale, std::abs(double{row[i]}) / grid.top);
    total += std::abs(row[i]);
    // Rounding adds at most one step to a pair, so a sum just below the bound stays within it.
    if (grid.pair_bounded && i % 2 == 1) {
      scale = std::max(scale, std::abs(double{row[i - 1]} + row[i]) / kernel::kPairBound);
    }
  }
  // Rounding adds half a step to a weight at most, and never doubles it.
  const double budget = static_cast<double>(kBiasLimit - 1) / UINT8_MAX;
  return std::max(scale, total / std::max(budget - static_cast<double>(count) / 2, budget / 2));
}

}  // namespace

void RequireFinite(const Tensor& values, const char* what) {
  const float* data = values.data<float>();
  if (!std::all_of(data, data + values.size(), [](float value) { return std::isfinite(value); })) {
    Fail(
        "its {} has a value that is NaN or infinite. Check the parameter file, or exclude this "
        "node",
        what);
  }
}

Rounded RoundToNearest(const Tensor& rows, const WeightGrid& grid, float data_scale,
                       const std::vector<float>& bias) {
  const int64_t count = rows.shape()[0];
  const int64_t cols = rows.shape()[1];
  Rounded rounded{Tensor(DType::kInt8, rows.shape()), Tensor(DType::kFloat32, {count}),
                  Tensor(DType::kFloat32, {count})};
  ParallelFor(count, GrainFor(cols), [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) {
      const float* values = rows.data<float>() + row * cols;
      double scale = LeastScale(values, cols, grid);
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

}  // namespace requant
