#pragma once

#include <map>
#include <set>
#include <string>

#include "graph_pass/layer_view.h"
#include "graph_pass/recipe.h"
#include "quantize/statistics/statistics.h"

namespace requant {

/// A float graph with the same outputs and names, whose inner tensors round better.
struct Rescaled {
  Graph graph;
  /// For each layer whose data has changed, how.
  std::map<std::string, ChannelScaling> layers;
  /// The nodes whose results have changed.
  std::set<std::string> lifted_nodes = {};
};

/// Lifts the channels that use little of their tensor's range, and has the neighbouring layers make
/// up for it. The recipe's ranges stay right. The fewer `samples` the statistics are worth, the
/// more headroom a channel keeps.
Rescaled LiftChannels(const Graph& graph, const Recipe& recipe, const Statistics& statistics,
                      int64_t samples);

/// Likewise for an input of the model that a convolution reads, if its channels are far apart. That
/// takes a batch norm, whose result `recipe` then has a range for.
void LiftInputs(Rescaled& rescaled, Recipe& recipe, const Statistics& statistics, int64_t samples);

/// Centres and scales the channels of data that is rounded by rows, where that lowers the error, by
/// a batch norm ahead of the layers that read it. This is SmoothQuant (Xiao et al., 2023) with
/// offsets.
void SmoothRows(Rescaled& rescaled, const Recipe& recipe, const Statistics& statistics);

/// Puts a batch norm ahead of these layers that does what `rescaled.layers` says, on this axis.
void ScaleDataOf(const std::set<int>& layers, int axis, Rescaled& rescaled);

}  // namespace requant
