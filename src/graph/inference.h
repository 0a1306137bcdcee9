#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/edge_map.h"
#include "requant/plugin/op_attrs.h"

namespace requant {

/// A variable that is neither given here nor typed in the graph counts as float32.
EdgeMap<DType> InferTypes(const Graph& graph, const std::map<std::string, DType>& inputs = {});

/// Shapes given here replace those that the graph declares. What cannot be known stays empty.
EdgeMap<std::optional<Shape>> InferShapes(const Graph& graph,
                                          const std::map<std::string, Shape>& inputs = {});

/// Opens the extents that differ. Nothing if the ranks do, or if either shape is unknown.
std::optional<Shape> CommonShape(std::optional<Shape> shape, const std::optional<Shape>& other);

/// What InputShapes::value throws for an input without data. It is no fault of the model.
struct UnknownValue {
  int input;
};

/// The outputs of one node for these inputs, with types and shapes but no data.
std::vector<Tensor> InferOutputs(const Node& node, const std::vector<Tensor>& inputs);

}  // namespace requant
