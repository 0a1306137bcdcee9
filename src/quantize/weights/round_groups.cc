// All grids are chosen first, and GPTQ then rounds to them. So it is free to take the columns in
// any order, and begins with those that matter most, while many others can still make up for them.

#include "quantize/weights/round_groups.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "quantize/tuning.h"
#include "quantize/weights/gptq.h"
#include "requant/plugin/parallel.h"

namespace requant {
namespace {

using Grid = kernel::GroupedWeights::Grid;
using FourFloats = float __attribute__((vector_size(16)));

/// A scale below this has no inverse to speak of, and its weights count as zeros.
constexpr float kLeastScale = 1e-30F;

/// Of one value or of a vector. NaN becomes 0.
template <class Value>
Value NearestCode(Value steps, float top) {
  constexpr float kRounder = 0x1.8p23F;
  steps = steps > 0 ? steps : 0;
  steps = steps < top ? steps : top;
  return steps + kRounder - kRounder;
}

/// The least scale of a compact grid that is not below `scale`, and then so many further.
float CompactScale(float scale, int further = 0) {
  const uint32_t bits = RoundUp(kernel::BitCast<uint32_t>(scale), kernel::kCompactScaleStep);
  return kernel::BitCast<float>(bits + static_cast<uint32_t>(further) * kernel::kCompactScaleStep);
}

float ErrorOnGrid(const float* weights, const float* importance, int count, Grid grid) {
  const float inverse = 1 / grid.scale;
  FourFloats sums{};
  for (int i = 0; i < count; i += 4) {
    FourFloats values;
    FourFloats factors;
    std::memcpy(&values, weights + i, sizeof(values));
    std::memcpy(&factors, importance + i, sizeof(factors));
    const FourFloats steps = values * inverse + grid.zero_point;
    const FourFloats miss = steps - NearestCode(steps, 15);
    sums += miss * miss * factors;
  }
  return sums[0] + sums[1] + sums[2] + sums[3];
}

/// With 4 bits it pays to clip, and to try where the weights happen to lie closest to codes.
Grid ChooseGrid(const float* weights, const float* importance, const kernel::GroupShape& shape) {
  float low = 0;
  float high = 0;
  for (int i = 0; i < shape.group; ++i) {
    low = std::min(low, weights[i]);
    high = std::max(high, weights[i]);
  }
  const float widest = shape.bits == 8 ? std::max(high, -low) / INT8_MAX : high / 15 - low / 15;
  const auto middle = static_cast<float>(shape.middle_code());
  if (widest < kLeastScale) return {0, middle};
  Grid best{CompactScale(widest), middle};
  if (shape.bits == 8) return best;
  double least_error = HUGE_VAL;
  for (int further = 1;; --further) {
    const float scale = CompactScale(widest, further);
    if (scale < widest * tuning::kLeastShareOfGroupRange) break;
    const float below = NearestCode(7 - (high / 2 + low / 2) / scale, 14);
    for (const Grid grid : {Grid{scale, below}, Grid{scale, below + 1}}) {
      const double error =
          double{ErrorOnGrid(weights, importance, shape.group, grid)} * scale * scale;
      if (error >= least_error) continue;
      least_error = error;
      best = grid;
    }
  }
  return best;
}

/// For each padded column: the variance of its data over the mean one, and some more.
std::vector<float> ImportanceOfColumns(const kernel::GroupShape& shape, const InputMoments* moments,
                                       const ChannelScaling& scaling) {
  constexpr double kLeastImportance = 0.01;
  std::vector<float> importance(shape.padded_cols());
  std::fill_n(importance.begin(), shape.cols, 1);
  if (moments == nullptr) return importance;
  std::vector<double> variances;
  for (const InputMoments::Column& column : moments->Columns()) {
    const double gain = scaling.gain(static_cast<int64_t>(variances.size()));
    variances.push_back(column.variance * gain * gain);
  }
  const double mean =
      std::accumulate(variances.begin(), variances.end(), 0.0) / static_cast<double>(shape.cols);
  for (int64_t col = 0; col < shape.cols && std::isnormal(mean); ++col) {
    importance[col] = static_cast<float>(variances[col] / mean + kLeastImportance);
  }
  return importance;
}

void RoundRowToNearest(const float* weights, const std::vector<float>& importance, int64_t row,
                       kernel::GroupedRows& rows) {
  const kernel::GroupShape& shape = rows.shape;
  const auto top = static_cast<float>((1 << shape.bits) - 1);
  for (int64_t group = 0, groups = shape.groups(); group < groups; ++group) {
    const int64_t first = group * shape.group;
    std::array<float, kernel::kLargestGroup> values;
    const int64_t count = std::min<int64_t>(shape.group, shape.cols - first);
    std::fill(std::copy_n(weights + first, count, values.begin()), values.begin() + shape.group, 0);
    const Grid grid = ChooseGrid(values.data(), &importance[first], shape);
    rows.scales[row * groups + group] = grid.scale;
    rows.zero_points[row * groups + group] = grid.zero_point;
    const float inverse = grid.scale > 0 ? 1 / grid.scale : 0;
    uint8_t* codes = &rows.codes[row * shape.padded_cols() + first];
    for (int i = 0; i < shape.group; i += 4) {
      FourFloats four;
      std::memcpy(&four, &values[i], sizeof(four));
      four = NearestCode(four * inverse + grid.zero_point, top);
      for (int lane = 0; lane < 4; ++lane) codes[i + lane] = static_cast<uint8_t>(four[lane]);
    }
    std::fill(codes + count, codes + shape.group, 0);
  }
}

/// GPTQ for some columns, which it takes in this order.
struct OrderedGptq {
  OrderedGptq(const InputMoments::Block& block, int64_t count, const ChannelScaling& scaling,
              const std::vector<float>& importance)
      : columns(block.width) {
    std::iota(columns.begin(), columns.end(), block.first);
    std::stable_sort(columns.begin(), columns.end(),
                     [&](int64_t a, int64_t b) { return importance[a] > importance[b]; });
    InputMoments::Block sorted{block.group, block.first, block.width, {}, {}};
    ChannelScaling by_column;
    for (const int64_t col : columns) {
      by_column.gains.push_back(scaling.gain(col));
      by_column.centres.push_back(scaling.centre(col));
      sorted.sums.push_back(block.sums[col - block.first]);
      const float* products = &block.products[(col - block.first) * block.width];
      for (const int64_t other : columns) sorted.products.push_back(products[other - block.first]);
    }
    gptq = Gptq::For(sorted, count, by_column, /*has_bias=*/true, tuning::kDampingOfGroups);
  }

  /// Returns the mean of the error.
  double Round(const float* weights, int64_t row, kernel::GroupedRows& rows) const {
    if (!gptq) return 0;
    const kernel::GroupShape& shape = rows.shape;
    std::vector<float> sorted(columns.size());
    for (size_t i = 0; i < columns.size(); ++i) sorted[i] = weights[columns[i]];
    const float* scales = &rows.scales[row * shape.groups()];
    const float* zero_points = &rows.zero_points[row * shape.groups()];
    uint8_t* codes = &rows.codes[row * shape.padded_cols()];
    const int shift = __builtin_ctz(shape.group);
    const auto round = [&](int64_t i, float target) {
      const float scale = scales[columns[i] >> shift];
      const float zero_point = zero_points[columns[i] >> shift];
      const float code = NearestCode(target * (scale > 0 ? 1 / scale : 0) + zero_point, 15);
      codes[columns[i]] = static_cast<uint8_t>(code);
      return (code - zero_point) * scale;
    };
    return gptq->RoundBy(sorted.data(), round).mean;
  }

  std::vector<int64_t> columns;
  std::optional<Gptq> gptq;
};

}  // namespace

RoundedGroups RoundInGroups(const Tensor& matrix, const kernel::GroupShape& shape,
                            const InputMoments* moments, const ChannelScaling& scaling) {
  // With 8 bits, the nearest codes lose less than rounding the data does.
  if (shape.bits == 8) moments = nullptr;
  const float* weights = matrix.data<float>();
  const std::vector<float> importance = ImportanceOfColumns(shape, moments, scaling);
  kernel::GroupedRows rows(shape);
  ParallelFor(shape.rows, GrainFor(16 * shape.cols), [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) {
      RoundRowToNearest(weights + row * shape.cols, importance, row, rows);
    }
  });
  if (moments == nullptr) return {kernel::GroupedWeights::Pack(rows), {}};
  std::vector<float> corrections(shape.rows);
  for (const InputMoments::Block& block : moments->blocks()) {
    const OrderedGptq ordered(block, moments->count(), scaling, importance);
    ParallelFor(shape.rows, GrainFor(64 * block.width), [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        corrections[row] +=
            static_cast<float>(ordered.Round(weights + row * shape.cols, row, rows));
      }
    });
  }
  return {kernel::GroupedWeights::Pack(rows), std::move(corrections)};
}

}  // namespace requant
