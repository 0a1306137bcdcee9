#pragma once

#include <string>
#include <vector>

#include "requant/data.h"

namespace requant {

/// The few int8 nodes of a damaged model that add the most error, the worst first. Those that the
/// reference has too go by its names, so that they can be excluded.
std::vector<std::string> FindNodesAtFault(const Model& reference, const Model& model,
                                          const std::vector<Batch>& samples, int threads);

}  // namespace requant
