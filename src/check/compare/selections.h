#pragma once

#include <set>
#include <string>
#include <vector>

#include "requant/plugin/graph.h"

namespace requant {

/// How rounding in the layers can change a node's result.
enum class RoundingEffect { kNone, kSmooth, kAbrupt };

std::vector<RoundingEffect> EffectsOfRounding(const Graph& graph);

/// The name of an output that stands for an input of a node, as in "ahead of nms: data".
std::string AheadOf(const Node& reader, int input);

/// Replaces the outputs that follow a selection (see OpKind::kSelection) by the float tensors ahead
/// of it: those that the selection, or a node after it, reads from the layers. Other outputs stay,
/// and come first. A graph that has nothing to replace is returned as it is.
///
/// A new output is named for its first reader. So a float graph and its quantized form get the same
/// names, in the same order. The outputs in `kept` stay in any case.
Graph WithSmoothOutputs(const Graph& graph, const std::set<std::string>& kept = {});

/// The names of the outputs for which those tensors cannot stand in, since layers come after the
/// selection. See decisions.h for how most of them are measured all the same.
std::vector<std::string> OutputsOfLayersPastSelection(const Graph& graph);

}  // namespace requant
