#pragma once

#include <optional>

#include "graph/inference/node_inference.h"
#include "requant/error.h"

namespace requant {

/// The types of a node's outputs, or nothing if its rule refuses these inputs. That is no fault
/// where an input is untyped, since a run may convert it.
inline std::optional<DTypes> TypesIfTheyFit(const Node& node, const DTypes& inputs) {
  try {
    return InferNodeTypes(node, inputs);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace requant
