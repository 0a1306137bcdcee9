#pragma once

#include <vector>

#include "requant/plugin/graph.h"

namespace requant {

/// The axis, which may count from the end, on which a BatchNorm node finds its channels.
int BatchNormAxis(const Node& node);

/// Writes what the node multiplies each channel by, and what it then adds. `in` are its inputs.
void BatchNormAsAffine(const Node& node, const std::vector<Tensor>& in, float* scale, float* shift);

/// Adds the BatchNorm that does just that.
Edge AddAffine(GraphBuilder& builder, const std::string& name, Edge data, int axis,
               const std::vector<float>& scale, const std::vector<float>& shift);

}  // namespace requant
