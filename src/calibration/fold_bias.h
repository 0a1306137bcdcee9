#pragma once

#include <functional>

#include "calibration/statistics.h"

namespace requant {

/// Moves a constant that is added to each channel of a layer's result into its bias. As an add of
/// codes it would have 8 bits, and stand in the way of rescaling. The layer keeps its name, and
/// takes over the statistics of the sum.
Graph FoldBiasAdds(const Graph& graph, const std::function<bool(int id)>& stays_apart,
                   Statistics& statistics);

}  // namespace requant
