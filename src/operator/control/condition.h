#pragma once

#include "requant/plugin/format.h"
#include "requant/tensor.h"

namespace requant {

inline bool ConditionHolds(const Tensor& condition) {
  if (condition.size() != 1) Fail("the condition is {}, but must be one value", condition.shape());
  return condition.ToVector<double>()[0] != 0;
}

}  // namespace requant
