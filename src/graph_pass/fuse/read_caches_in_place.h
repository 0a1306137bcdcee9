#pragma once

#include <map>
#include <string>

#include "requant/plugin/graph.h"

namespace requant {

struct GraphWithCaches {
  Graph graph;
  /// For each past that is no longer read, the new input that holds its elements.
  std::map<std::string, std::string> storage;
};

/// Finds the outputs that append to a past for one fused attention. Such an output then has only
/// the new positions, and the past lends only its shape. The attention reads a further input, which
/// is as the past, but may have more positions. `outputs` names each past's output.
GraphWithCaches ReadCachesInPlace(Graph graph, const std::map<std::string, std::string>& outputs);

}  // namespace requant
