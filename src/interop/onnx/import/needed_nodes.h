#pragma once

#include <vector>

#include "interop/onnx/file/proto.h"

namespace requant::onnx {

/// The graphs among a node's attributes.
std::vector<const GraphProto*> Subgraphs(const NodeProto& node);

/// The nodes that the outputs depend on, each after those that it reads, else in the file's order.
/// Throws for a cycle, also among the others.
std::vector<const NodeProto*> NeededNodes(const GraphProto& graph);

}  // namespace requant::onnx
