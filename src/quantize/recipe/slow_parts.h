#pragma once

#include <vector>

#include "quantize/recipe/choose_nodes.h"
#include "quantize/statistics/statistics.h"

namespace requant {

/// A part is nodes that hand codes to one another. It is slow if converting to and from codes costs
/// more than its integers save, by enough to notice. Returns the nodes of all those parts.
std::vector<int> FindSlowParts(const Graph& graph, const NodeChoice& choice,
                               const Statistics& statistics);

}  // namespace requant
