#pragma once

// Shapes for the inputs of a model that leaves them open, or says nothing of them.

#include <map>
#include <optional>
#include <string>

#include "requant/plugin/graph.h"

namespace requant {

/// Gives an input without a shape the rank and channels of the layer that reads it, where that is
/// plain to see. The other extents are open.
Graph WithImpliedInputShapes(Graph graph);

/// Shapes at which the model can be tried: they suit the declared ones and the graph. Nothing if
/// none were found.
std::optional<std::map<std::string, Shape>> SampleShapes(const Graph& graph);

}  // namespace requant
