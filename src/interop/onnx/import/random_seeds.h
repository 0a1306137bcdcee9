#pragma once

#include "interop/onnx/file/proto.h"

namespace requant::onnx {

/// The optional input that a model with random operators gets. Its default is 0.
inline constexpr const char* kSeedInput = "requant_seed";

/// Gives each random node a `seed` of its own, unless it has one. After its first input, even if it
/// has none, it gets the seed input and the iteration number of each Loop around it. Adds that
/// input to the graph, and its value to `defaults`, if there is such a node.
void SeedRandomNodes(GraphProto& graph, Feed& defaults);

}  // namespace requant::onnx
