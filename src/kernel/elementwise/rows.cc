#include "kernel/elementwise/rows.h"

#include <array>
#include <cfloat>
#include <vector>

#include "kernel/elementwise/bytes.h"
#include "kernel/vectorized.h"

namespace requant::kernel {
namespace {

constexpr int64_t kMostShortCols = 7;
constexpr int64_t kShortRowsAtOnce = 128;

/// To uint8. Such a row fills no vector, so each lane takes one.
void QuantizeShortRows(const RowRounding work, int64_t first, int64_t rows) {
  using Column = std::array<float, kShortRowsAtOnce>;
  std::array<Column, kMostShortCols> columns;
  Column least, most, scales, zero_points, highest;
  least.fill(INFINITY);
  most.fill(-INFINITY);
  for (int64_t col = 0; col < work.cols; ++col) {
    Column& x = columns[col];
    for (int64_t i = 0; i < rows; ++i) x[i] = work.values[(first + i) * work.cols + col];
    if (work.scale != nullptr) {
      for (int64_t i = 0; i < rows; ++i) x[i] = x[i] * work.scale[col] + work.shift[col];
    }
    for (int64_t i = 0; i < rows; ++i) {
      const bool is_finite = std::abs(x[i]) <= FLT_MAX;
      least[i] = std::min(float{least[i]}, is_finite ? x[i] : INFINITY);
      most[i] = std::max(float{most[i]}, is_finite ? x[i] : -INFINITY);
    }
  }
  for (int64_t i = 0; i < rows; ++i) {
    const bool has_finite = least[i] <= most[i];
    least[i] = has_finite ? least[i] : 0;
    most[i] = has_finite ? most[i] : 0;
    const Encoding encoding = Uint8EncodingOf({least[i], most[i]});
    scales[i] = encoding.scale;
    zero_points[i] = static_cast<float>(encoding.zero_point);
    highest[i] = static_cast<float>(encoding.highest);
  }
  std::copy_n(least.begin(), rows, work.min + first);
  std::copy_n(most.begin(), rows, work.max + first);
  uint8_t* const codes = static_cast<uint8_t*>(work.codes) + first * work.cols;
  for (int64_t col = 0; col < work.cols; ++col) {
    std::array<int32_t, kShortRowsAtOnce> rounded;
    for (int64_t i = 0; i < rows; ++i) {
      const float steps = std::nearbyint(columns[col][i] / scales[i]);
      const float code = (std::isnan(steps) ? 0 : steps) + zero_points[i];
      rounded[i] = static_cast<int32_t>(std::min(std::max(code, 0.0F), float{highest[i]}));
    }
    for (int64_t i = 0; i < rows; ++i)
      codes[i * work.cols + col] = static_cast<uint8_t>(rounded[i]);
  }
}

}  // namespace

void QuantizeRows(const RowRounding& work) {
  if (work.dtype == DType::kUint8 && ActiveIsa() != Isa::kScalar) {
    if (simd::TryQuantizeRows(work)) return;
    if (work.cols <= kMostShortCols) {
      return Vectorized([=] {
        for (int64_t first = 0; first < work.rows; first += kShortRowsAtOnce) {
          QuantizeShortRows(work, first, std::min(kShortRowsAtOnce, work.rows - first));
        }
      });
    }
  }
  thread_local std::vector<float> scaled;  // So that a warm run does not allocate.
  scaled.resize(work.scale != nullptr ? work.cols : 0);
  for (int64_t row = 0; row < work.rows; ++row) {
    const float* values = work.values + row * work.cols;
    for (size_t col = 0; col < scaled.size(); ++col) {
      scaled[col] = values[col] * work.scale[col] + work.shift[col];
    }
    const Range range = QuantizeRow(scaled.empty() ? values : scaled.data(), work.cols, work.dtype,
                                    static_cast<uint8_t*>(work.codes) + row * work.cols);
    work.min[row] = range.min;
    work.max[row] = range.max;
  }
}

void EncodeRanges(const float* min, const float* max, int64_t count, DType dtype, Encoding* out) {
  bool are_valid = true;
  for (int64_t i = 0; i < count; ++i) {
    are_valid &= -FLT_MAX <= min[i] && min[i] <= max[i] && max[i] <= FLT_MAX;
  }
  if (dtype == DType::kUint8 && are_valid) {
    return Vectorized([=] {
      for (int64_t i = 0; i < count; ++i) out[i] = Uint8EncodingOf({min[i], max[i]});
    });
  }
  for (int64_t i = 0; i < count; ++i) out[i] = EncodingOf({min[i], max[i]}, dtype);
}

}  // namespace requant::kernel
