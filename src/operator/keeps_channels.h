#pragma once

#include <functional>

#include "requant/plugin/graph.h"

namespace requant {

/// Whether multiplying a channel of the node's first input by a positive factor multiplies that
/// channel of its result alike, and changes nothing else. Channels are on axis 1.
struct FKeepsChannels {
  using Type = std::function<bool(const Node&)>;
};

}  // namespace requant
