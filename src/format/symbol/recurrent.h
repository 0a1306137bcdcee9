#pragma once

// What loading does for recurrent networks.

#include "format/symbol/symbol.h"

namespace requant::mxnet {

/// MXNet's _contrib_quantized_rnn holds float weights, and rounds them when it runs. Each becomes
/// an RNN on the float data ahead of its _contrib_quantize_asym, and one of the `int8_nodes`.
void MarkQuantizedRnns(Symbol& symbol);

/// Gives those RNNs int8 weights.
Graph QuantizeMarkedRnns(Graph graph, const std::set<std::string>& int8_nodes);

/// A first state is often `_zeros` with an unknown batch extent, which MXNet infers backwards from
/// its readers. Here that extent becomes 1, and is broadcast where the state first meets data.
Graph SettleFirstStates(Graph graph, bool numpy_shapes);

}  // namespace requant::mxnet
