#pragma once

#include "requant/plugin/format.h"
#include "requant/plugin/graph.h"

namespace requant {

inline void RequireParameterValues(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (node.is_parameter && !node.is_constant())
      Fail("the parameter '{}' has no values. Load the model with its parameter file", node.name);
  }
}

}  // namespace requant
