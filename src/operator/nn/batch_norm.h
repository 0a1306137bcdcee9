#pragma once

#include <optional>
#include <vector>

#include "requant/plugin/graph.h"

namespace requant {

/// The axis, which may count from the end, on which a BatchNorm node finds its channels.
int BatchNormAxis(const Node& node);

/// Writes what the node multiplies each channel by, and what it then adds. `in` are its inputs.
void BatchNormAsAffine(const Node& node, const std::vector<Tensor>& in, float* scale, float* shift);

struct ChannelAffine {
  std::vector<float> scale;
  std::vector<float> shift;
};

/// The same, for a BatchNorm with one output and constant float32 parameters. Else nothing.
std::optional<ChannelAffine> ConstantAffineOf(const Graph& graph, const Node& node);

/// Adds the BatchNorm that does just that.
Edge AddAffine(GraphBuilder& builder, const std::string& name, Edge data, int axis,
               const std::vector<float>& scale, const std::vector<float>& shift);

}  // namespace requant
