#pragma once

// Samples along any axis. BatchAxes, in requant/data.h, says which.

#include <map>
#include <string>
#include <vector>

#include "requant/data.h"

namespace requant {

/// The extent of the batch axis of the first array that has one, or else 1.
int64_t ExtentOfBatch(const Feed& feed, const std::map<std::string, int>& axes);

/// A copy of `count` entries of an axis.
Tensor SamplesOf(const Tensor& all, int axis, int64_t first, int64_t count);

/// Moves an axis to the front. A tensor that lacks it stays as it is.
Tensor WithBatchFirst(const Tensor& all, int axis);

/// Joins tensors of one type and shape along an axis.
Tensor JoinSamples(const std::vector<Tensor>& samples, int axis);

}  // namespace requant
