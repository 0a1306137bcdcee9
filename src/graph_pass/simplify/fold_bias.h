#pragma once

#include <functional>

#include "requant/plugin/graph.h"

namespace requant {

/// Moves a constant that is added to each channel of a layer's result into its bias. As an add of
/// codes it would have 8 bits, and stand in the way of rescaling. The layer keeps its name.
/// `on_fold` is told of each sum, and of the layer's result that now holds it.
Graph FoldBiasAdds(const Graph& graph, const std::function<bool(int id)>& stays_apart,
                   const std::function<void(Edge sum, Edge result)>& on_fold = {});

}  // namespace requant
