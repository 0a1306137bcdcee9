#pragma once

#include <string>
#include <vector>

#include "calibration/choose_nodes.h"
#include "calibration/statistics.h"
#include "graph_pass/recipe.h"

namespace requant {

/// Decides the type and range of each tensor that the chosen nodes read or write. With kNone,
/// `statistics` is not read.
Recipe ChooseRecipe(const Graph& graph, const Twins& twins, const Statistics& statistics,
                    CalibrationMethod method, const TargetTraits& target,
                    std::vector<std::string>& warnings);

}  // namespace requant
