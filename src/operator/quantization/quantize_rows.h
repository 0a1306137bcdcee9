#pragma once

#include "requant/plugin/graph.h"

namespace requant {

/// Whether a row of this quantizer is the last axis of its data, whatever the rank.
bool RoundsLastAxis(const Node& node);

}  // namespace requant
