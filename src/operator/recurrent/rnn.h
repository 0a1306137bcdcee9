#pragma once

#include "requant/plugin/graph.h"

namespace requant {

/// Adds one _requant_recurrent for each layer of an RNN node, and returns the node's outputs.
/// `inputs` are the node's in the new graph, where its parameters must be a constant.
std::vector<Edge> AddLayersOfRnn(GraphBuilder& builder, const Node& rnn,
                                 const std::vector<Edge>& inputs);

}  // namespace requant
