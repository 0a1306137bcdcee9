#pragma once

// Types and shapes of a whole graph. Shapes given to these functions replace the declared ones, and
// all throw for a graph that fits no size of its open extents.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/edge_map.h"
#include "graph/inference/node_inference.h"
#include "graph/inference/shape_inference.h"

namespace requant {

/// A variable that is neither given here nor typed in the graph counts as float32.
EdgeMap<DType> InferTypes(const Graph& graph, const std::map<std::string, DType>& inputs = {});

/// All that can be proved of each tensor, with names for the open extents.
ShapeInference InferFacts(const Graph& graph, const std::map<std::string, Shape>& inputs = {});

/// The same for the results of one subgraph, in a run that has these tensors outside it.
std::vector<TensorFacts> InferResults(const Graph& graph, int holder, int subgraph,
                                      const std::function<Tensor(Edge)>& outside);

/// Each tensor's shape, with Shape::kOpen for an extent that may change from run to run. Nothing
/// where the rank may.
EdgeMap<std::optional<Shape>> InferOpenShapes(const Graph& graph,
                                              const std::map<std::string, Shape>& inputs = {});

/// The same, with nothing where an extent is open.
EdgeMap<std::optional<Shape>> InferShapes(const Graph& graph,
                                          const std::map<std::string, Shape>& inputs = {});

/// Opens the extents that differ. Nothing if the ranks do, or if either shape is unknown.
std::optional<Shape> CommonShape(std::optional<Shape> shape, const std::optional<Shape>& other);

}  // namespace requant
