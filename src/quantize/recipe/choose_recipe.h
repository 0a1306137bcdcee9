#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph_pass/recipe.h"
#include "quantize/recipe/choose_nodes.h"
#include "quantize/statistics/statistics.h"

namespace requant {

/// The recipe for the chosen nodes, with all ranges taken at run time.
Recipe ChooseRecipe(const Graph& graph, const NodeChoice& nodes, const TargetTraits& target);

/// Returns warnings about the tensors that need a range, and throws if one can have none.
std::vector<std::string> CheckStatistics(const Graph& graph, const Twins& twins,
                                         const Statistics& statistics);

/// Decides the type and range of each tensor. `range_of` gives the best for a tensor by itself, if
/// any is known. Those that are `given` stay as they are.
void ChooseRanges(const Graph& graph, const Twins& twins, const TargetTraits& target,
                  const std::function<std::optional<Range>(const std::string&)>& range_of,
                  const Ranges& given, Recipe& recipe);

}  // namespace requant
