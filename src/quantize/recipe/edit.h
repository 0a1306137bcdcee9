#pragma once

// What steps do to a recipe.

#include <optional>
#include <string>

#include "core/encoding.h"
#include "requant/plugin/graph.h"
#include "requant/recipe.h"

namespace requant {

std::optional<Range> RangeIn(const Ranges& ranges, const std::string& tensor);
inline void SetRange(Ranges& ranges, const std::string& tensor, Range range) {
  ranges[tensor] = {range.min, range.max};
}

/// A node that is in float already keeps its first reason.
void KeepInFloat(Recipe& recipe, const Node& node, const std::string& reason);

/// Puts a graph with the same results in the place of the recipe's. Its new nodes stay in float.
/// Where a node reads another tensor than before, that takes the old one's type and range.
void ReplaceGraph(Recipe& recipe, Graph graph);

}  // namespace requant
