#pragma once

// The passes for recurrent layers. Both take only those whose weights are constants.

#include <functional>

#include "requant/plugin/graph.h"

namespace requant {

/// Makes one _requant_recurrent of each layer of MXNet's RNN.
Graph SplitRnns(const Graph& graph);

/// Gives the chosen recurrent nodes int8 matrices. They need no calibration. Weights that keep the
/// pair bound run twice as fast on AVX2, and are a little coarser.
Graph QuantizeRecurrent(const Graph& graph, const std::function<bool(const Node&)>& is_chosen,
                        bool pair_bounded);

}  // namespace requant
