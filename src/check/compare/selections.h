#pragma once

#include <string>
#include <vector>

#include "requant/plugin/graph.h"

namespace requant {

/// Replaces the outputs that follow a selection (see OpKind::kSelection) by the float tensors ahead
/// of it: those that the selection, or a node after it, reads from the layers. Other outputs stay,
/// and come first. A graph that has nothing to replace is returned as it is.
///
/// A new output is named for its first reader, as in "ahead of nms: data". So a float graph and its
/// quantized form get the same names, in the same order.
Graph WithSmoothOutputs(const Graph& graph);

/// The names of the outputs for which those tensors cannot stand in, since layers come after the
/// selection: a second stage's, say, or a sound that is made to selected lengths.
std::vector<std::string> OutputsOfLayersPastSelection(const Graph& graph);

}  // namespace requant
