#pragma once

#include "quantize/recipe/choose_nodes.h"
#include "quantize/repair/sensitivity.h"

namespace requant {

/// How long a run would take, in int8 multiply-adds. It is a model and no measurement, so that the
/// same input always gives the same file.
double EstimateTime(const Graph& graph, const NodeChoice& choice,
                    const std::map<std::string, Work>& work);

}  // namespace requant
