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

}  // namespace requant
