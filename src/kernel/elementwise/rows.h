#pragma once

// Ranges that are taken at run time, one for each row.

#include <cstdint>

#include "core/encoding.h"

namespace requant::kernel {

/// Float rows that lie side by side, and where their codes and their extremes go.
struct RowRounding {
  const float* values;
  int64_t rows;
  int64_t cols;
  DType dtype;
  void* codes;
  float* min;
  float* max;
  /// Null, or one of each for a column. What is rounded is then value * scale + shift.
  const float* scale = nullptr;
  const float* shift = nullptr;
};

/// On the calling thread, as QuantizeRow does for each. It is far faster for short rows.
void QuantizeRows(const RowRounding& work);

/// EncodingOf for each of many ranges.
void EncodeRanges(const float* min, const float* max, int64_t count, DType dtype, Encoding* out);

namespace simd {
/// Only to uint8. Returns false for rows that are shorter than a vector, and for very long
/// ones with a scale.
bool TryQuantizeRows(const RowRounding& work);
}  // namespace simd

}  // namespace requant::kernel
