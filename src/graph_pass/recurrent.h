#pragma once

// The passes for recurrent layers. Both take only those whose weights are constants.

#include <functional>

#include "requant/plugin/graph.h"

namespace requant {

/// Makes one _requant_recurrent of each layer of MXNet's RNN.
Graph SplitRnns(const Graph& graph);

/// Gives the chosen recurrent nodes int8 matrices. They need no calibration. Weights that keep the
/// pair bound run twice as fast on AVX2, and are a little coarser. `size_of` gives the largest
/// size of a tensor's values, or 0: where a few inputs are so large that rounding would throw the
/// gates off, their matrix stays float.
Graph QuantizeRecurrent(const Graph& graph, const std::function<bool(const Node&)>& is_chosen,
                        bool pair_bounded,
                        const std::function<float(const std::string&)>& size_of = nullptr);

}  // namespace requant
