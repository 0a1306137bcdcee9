#pragma once

// The dense layer and the embedding whose weights are in groups. Their weight is input 1, and its
// grids are the last input.

#include <optional>

#include "kernel/grouped/weights.h"
#include "requant/plugin/graph.h"

namespace requant {

/// Whether a node is one of the two.
bool IsGrouped(const Node& node);
/// Whether a float node could become one.
bool HasGroupedForm(const Node& node);

/// The node, without inputs, that takes `weights` in place of those of a float one.
Node GroupedFormOf(const Node& node, const kernel::GroupedWeights& weights, bool has_bias);

/// Of a grouped node.
kernel::GroupShape GroupShapeOf(const Node& node);
/// 4 if any node has such weights, and else 8.
int LeastWeightBits(const Graph& graph);
/// Nothing unless both tensors are constants of the node's types and shapes.
std::optional<kernel::GroupedWeights> GroupedWeightsOf(const Graph& graph, const Node& node);

}  // namespace requant
