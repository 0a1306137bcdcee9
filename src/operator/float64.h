#pragma once

// For the float operators that also compute in float64.

#include "operator/common.h"

namespace requant {

/// All inputs and outputs are float32, or all are float64.
inline DTypes AnyFloatTypes(const Node& node, const DTypes& in) {
  return in[0] == DType::kFloat64 ? SameTypes(node, in) : FloatTypes(node, in);
}

inline bool IsInFloat64(const OpCall& call) { return call.in[0].dtype() == DType::kFloat64; }

}  // namespace requant
