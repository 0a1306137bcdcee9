#pragma once

// Ranges go by the names that tensors have in the float model. A quantized node keeps its float
// node's name, so these follow from the quantized graph alone.

#include <string>

#include "requant/plugin/op_attrs.h"

namespace requant {

/// Whether all that the node does is to hold a tensor in another type.
bool IsConversion(const Node& node);

/// Whether the node rounds an activation, in a range that its attributes may fix.
bool RoundsAnActivation(const Graph& graph, const Node& node);

/// The name of the float tensor that this one stands for.
std::string FloatTensorName(const Graph& graph, Edge tensor);

}  // namespace requant
