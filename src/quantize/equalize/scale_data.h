#pragma once

#include <map>

#include "requant/recipe.h"

namespace requant {

/// Puts a batch norm ahead of these layers that scales their data on this axis, and has their
/// weights make up for it. They go by their places in the recipe's graph.
Recipe ScaleDataOf(const std::map<int, ChannelScaling>& layers, int axis, Recipe recipe);

}  // namespace requant
