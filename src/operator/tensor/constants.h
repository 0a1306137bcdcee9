#pragma once

// What operators share whose elements follow from their attributes and a shape alone.

#include "operator/common.h"

namespace requant {

/// Element i becomes `value_at(i)`.
void Generate(const Tensor& out, const std::function<double(int64_t)>& value_at);

/// For Op::family: the result's type is the attribute `dtype`, or float32.
void WithoutInputs(Op& op);
/// For Op::family: the result has the input's shape, and its type unless `dtype` names another.
void LikeInput(Op& op);

}  // namespace requant
