#pragma once

#include <functional>
#include <vector>

#include "requant/plugin/graph.h"

namespace requant {

/// Marks an operator that is shorthand for others, and has no forward. Adds those nodes, reading
/// `inputs`, and returns their result.
struct FSpelledOut {
  using Type = std::function<Edge(GraphBuilder&, const Node&, const std::vector<Edge>& inputs)>;
};

}  // namespace requant
