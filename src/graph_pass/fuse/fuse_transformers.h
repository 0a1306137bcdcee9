#pragma once

#include "requant/plugin/graph.h"

namespace requant {

/// In a graph with attention, makes one node of each attention, rotation by positions and RMS norm,
/// and computes each list of extents once. Only attention in float changes its last bits. Without
/// `all`, it joins only attention on a cache, whose bits must not depend on the CPU.
Graph FuseTransformers(Graph graph, bool all = true);

}  // namespace requant
