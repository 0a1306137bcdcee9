#pragma once

// Inference takes no open extents. So what holds for every input is found by trying a few sizes.

#include <map>
#include <optional>
#include <string>

#include "graph/edge_map.h"
#include "requant/plugin/graph.h"

namespace requant {

/// Gives an input without a shape the rank and channels of the layer that reads it, where that is
/// plain to see. The other extents are open.
Graph WithImpliedInputShapes(Graph graph);

/// Shapes for all inputs, which suit the declared ones and the graph. Nothing if none were found.
std::optional<std::map<std::string, Shape>> SampleShapes(const Graph& graph);

/// Each tensor's shape, with Shape::kOpen for an extent that may change with the inputs. Nothing
/// where not even the rank is known.
EdgeMap<std::optional<Shape>> InferOpenShapes(const Graph& graph);

}  // namespace requant
