#include "kernel/elementwise/rows.h"

#include <cfloat>
#include <vector>

#include "kernel/elementwise/bytes.h"
#include "kernel/vectorized.h"

namespace requant::kernel {

void QuantizeRows(const RowRounding& work) {
  if (work.dtype == DType::kUint8 && ActiveIsa() != Isa::kScalar && simd::TryQuantizeRows(work)) {
    return;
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
