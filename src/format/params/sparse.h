#pragma once

#include "requant/tensor.h"

namespace requant::mxnet {

/// `values` holds the rows that `rows` lists. The others are zero.
Tensor DenseFromRows(const Shape& shape, const Tensor& values, const Tensor& rows);

/// Row r has the `values` and `columns` from `row_starts[r]` up to `row_starts[r + 1]`.
Tensor DenseFromCsr(const Shape& shape, const Tensor& values, const Tensor& row_starts,
                    const Tensor& columns);

}  // namespace requant::mxnet
