#pragma once

// What loading does for recurrent networks.

#include "format/symbol/symbol.h"

namespace requant::mxnet {

/// MXNet's _contrib_quantized_rnn holds float weights, and rounds them when it runs. Each becomes a
/// marked RNN on the float data ahead of its _contrib_quantize_asym.
void MarkQuantizedRnns(Symbol& symbol);

/// Gives the marked RNNs int8 weights.
Graph QuantizeMarkedRnns(Graph graph);

/// A first state is often `_zeros` with an unknown batch extent, which MXNet infers backwards from
/// its readers. Here that extent becomes 1, and is broadcast where the state first meets data.
Graph SettleFirstStates(Graph graph, bool numpy_shapes);

}  // namespace requant::mxnet
