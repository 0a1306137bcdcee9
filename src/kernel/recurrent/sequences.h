#pragma once

// Running sums and sorting along the lines of a tensor of any type.

#include <cstdint>

#include "kernel/reduction/lines.h"
#include "requant/tensor.h"

namespace requant::kernel {

struct Accumulation {
  bool multiplies = false;
  bool exclusive = false;  ///< An element's own value is left out.
  bool reverse = false;
};

/// Running sums or products along each line, in the type of `out`.
void Accumulate(const Lines& lines, const Accumulation& how, const Tensor& in, const Tensor& out);

/// Writes the places of the first `count` elements of each line in sorted order, as (outer, count,
/// inner). Equal elements keep their order, and NaN is the largest.
void FindOrder(const Lines& lines, int64_t count, bool ascending, const Tensor& in,
               int64_t* places);

}  // namespace requant::kernel
