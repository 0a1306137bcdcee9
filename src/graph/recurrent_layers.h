#pragma once

#include "requant/plugin/op_attrs.h"

namespace requant {

/// Whether the node is a convolution, a product with weights or a recurrent layer.
inline bool HasWeights(const Node& node) {
  return AttrOf<FWeights>(node) != nullptr || AttrOf<FRecurrentWeights>(node) != nullptr;
}

/// Whether the node is a quantized operator, or a recurrent layer with int8 weights.
inline bool ComputesInIntegers(const Node& node) {
  const DType* weights = AttrOf<FRecurrentWeights>(node);
  return IsQuantized(node) || (weights != nullptr && *weights == DType::kInt8);
}

}  // namespace requant
