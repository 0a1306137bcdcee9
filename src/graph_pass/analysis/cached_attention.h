#pragma once

#include <vector>

#include "requant/plugin/graph.h"

namespace requant {

/// Marks both products of each attention whose values come from an earlier run, or go on to a later
/// one, as a decoder's do.
std::vector<bool> FindCachedAttention(const Graph& graph);

}  // namespace requant
