#pragma once

#include <map>
#include <string>

#include "requant/plugin/graph.h"

namespace requant {

/// Gives a freshly loaded graph's inputs the shapes that the user asks for, and throws unless
/// shapes and parameters fit together. Shapes that only the file declares are dropped if they fit
/// no parameters at all: files often keep them from an earlier version of the network.
void SettleInputShapes(Graph& graph, const std::map<std::string, Shape>& requested);

}  // namespace requant
