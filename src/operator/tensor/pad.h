#pragma once

#include <vector>

#include "requant/plugin/graph.h"

namespace requant {

/// For a node with `pad_width`: the width before and the width after each axis in turn.
std::vector<int64_t> PadWidthsOf(const Node& node);

}  // namespace requant
