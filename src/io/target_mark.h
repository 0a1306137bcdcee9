#pragma once

// A quantized model in memory knows its target, so that saving can write what that target reads.
// The mark is an attribute of the inputs, which every pass keeps.

#include <algorithm>
#include <string>

#include "requant/plugin/graph.h"
#include "requant/quantize.h"

namespace requant {

inline constexpr const char* kTargetMark = "__requant_target__";

inline std::string MarkOf(Target target) { return std::to_string(static_cast<int>(target)); }

inline void MarkTarget(Graph& graph, Target target) {
  for (Node& node : graph.nodes) {
    if (node.is_input()) node.attrs[kTargetMark] = MarkOf(target);
  }
}

/// False for a model that came from a file.
inline bool WasQuantizedFor(const Graph& graph, Target target) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [&](const Node& node) {
    const auto mark = node.attrs.find(kTargetMark);
    return mark != node.attrs.end() && mark->second == MarkOf(target);
  });
}

}  // namespace requant
