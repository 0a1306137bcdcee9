#pragma once

// The passes for recurrent layers. They take only those whose weights are constants.

#include <map>
#include <string>

#include "graph_pass/quantize/nearest_codes.h"
#include "requant/plugin/graph.h"
#include "requant/recipe.h"

namespace requant {

bool HasConstantMatrices(const Graph& graph, const Node& layer);

/// Makes one _requant_recurrent of each layer of MXNet's RNN.
Graph SplitRnns(const Graph& graph);
/// Only the stacks that `nodes` quantizes. It gains an entry for each of their layers.
Graph SplitChosenRnns(const Graph& graph, std::map<std::string, NodeRecipe>& nodes);

/// To the nearest codes, with a range for each row. Weights that keep the pair bound run twice as
/// fast on AVX2, and are a little coarser.
Rounded RoundRecurrentMatrix(const Tensor& matrix, bool pair_bounded);

/// Gives int8 matrices to the recurrent nodes that `nodes` quantizes. They need no calibration.
Graph QuantizeRecurrent(const Graph& graph, std::map<std::string, NodeRecipe> nodes,
                        bool pair_bounded);

}  // namespace requant
