#pragma once

// Sequences whose length only a run will tell, in terms of plain operators. So the runtime and the
// writers need not know of them. A position is one integer, which counts back if it is negative.

#include "interop/onnx/import/node_import.h"

namespace requant::onnx {

PackedSequence EmptySequence(NodeImport& node, DType dtype);
/// For one tensor or more.
PackedSequence Pack(NodeImport& node, const Edges& tensors);
bool IsSurelyEmpty(const NodeImport& node, const PackedSequence& sequence);

Edge TensorCountOf(NodeImport& node, const PackedSequence& sequence);
Edge TensorAt(NodeImport& node, const PackedSequence& sequence, Edge position);
/// Without a position, it goes to the end.
PackedSequence WithTensor(NodeImport& node, PackedSequence sequence, Edge tensor,
                          std::optional<Edge> position);
PackedSequence WithoutTensor(NodeImport& node, PackedSequence sequence, Edge position);

/// As ConcatFromSequence does.
Edge JoinAll(NodeImport& node, const PackedSequence& sequence, int64_t axis, bool new_axis);

}  // namespace requant::onnx
