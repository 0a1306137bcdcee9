#pragma once

// Sequences of tensors exist only while a file is read: as a list of edges where their length is
// known by then, and else packed into three tensors.

#include "interop/onnx/import/node_import.h"

namespace requant::onnx {

/// The form in which a sequence of either kind passes through a loop or a branch.
PackedSequence Packed(NodeImport& node, const Value& sequence);

}  // namespace requant::onnx
