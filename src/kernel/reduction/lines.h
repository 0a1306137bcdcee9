#pragma once

// Float operations along one axis of a dense array. Each sums in one fixed order.

#include <cstdint>

#include "requant/tensor.h"

namespace requant::kernel {

/// An array seen as (outer, length, inner). A line runs along the middle axis.
struct Lines {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;

  /// Along `axis` of a tensor of any layout.
  static Lines Along(const Tensor& tensor, int axis);
  /// Along the axes [first, last) of a row-major tensor.
  static Lines Across(const Shape& shape, int first, int last);
};

// In all of these, `out` may be `in`.

void LogSoftmax(const Lines& lines, float temperature, const float* in, float* out);

/// x / sqrt(sum of x^2 + epsilon)
void NormalizeL2(const Lines& lines, float epsilon, const float* in, float* out);

/// (x - mean) / sqrt(variance + epsilon)
void Standardize(const Lines& lines, float epsilon, const float* in, float* out);

struct LocalResponse {
  int64_t size;
  float alpha;
  float beta;
  float offset;
};

/// x * (offset + alpha / size * sum of x^2 over `size` neighbours)^-beta. `out` must not be `in`.
void NormalizeLocally(const Lines& lines, const LocalResponse& response, const float* in,
                      float* out);

}  // namespace requant::kernel
