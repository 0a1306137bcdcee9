#pragma once

// Recognizes data whose axes are in another order than a model takes, or one short or over.

#include <map>
#include <optional>
#include <string>

#include "requant/plugin/graph.h"

namespace requant {

/// To end an error about these input shapes: a sentence, after a full stop, on the rearrangement
/// that the graph would take. Empty if there is none.
std::string LayoutHint(const Graph& graph, const std::map<std::string, Shape>& given);

/// For a model that takes `given` without complaint, as one that flattens it does. The text follows
/// the input's name.
std::optional<std::string> SwappedChannels(const Shape& declared, const Shape& given);

/// How to give an input a shape, in the caller's terms. The example keeps the rank and the extents
/// that are known, and fills the others as is usual for the type.
std::string ShapeExample(const std::string& name, std::optional<DType> dtype,
                         const std::optional<Shape>& shape);

}  // namespace requant
