#pragma once

// Finds what LoadOptions::outputs names, in a file of any format.

#include <string>
#include <vector>

#include "requant/model.h"
#include "requant/plugin/graph.h"

namespace requant {

/// What a file calls a node, and each of its results. An empty name matches nothing.
struct NodeNames {
  std::string node;
  std::vector<std::string> tensors;
};

/// The tensors of these names, with edges that index `nodes`. A node's name stands for all its
/// results, and the model's `own` outputs come before other tensors of their name. Throws for a
/// name that is ambiguous or unknown, and suggests the nearest ones.
std::vector<Output> FindOutputs(const std::vector<std::string>& wanted,
                                const std::vector<NodeNames>& nodes,
                                const std::vector<Output>& own = {});

/// Throws if a model was cut where quantizing has scaled each channel by a factor of its own.
void RefuseEqualizedOutputs(const Model& model);

}  // namespace requant
