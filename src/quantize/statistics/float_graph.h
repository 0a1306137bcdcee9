#pragma once

#include <cstdint>

#include "requant/model.h"
#include "requant/plugin/graph.h"

namespace requant {

/// Throws unless the model is a float one with all its parameters.
Graph SimplifiedFloatGraph(const Model& model);

inline bool IsRankCheck(const Node& node) { return node.Is("_requant_check_rank"); }

/// Of the nodes and parameters. Statistics carry it, to be used for no other model.
int64_t FingerprintOf(const Graph& graph);

}  // namespace requant
