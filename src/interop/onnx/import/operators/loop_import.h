#pragma once

#include "interop/onnx/import/node_import.h"

namespace requant::onnx {

/// A loop in the making. What is emitted while it lives is its body.
class LoopImport {
 public:
  explicit LoopImport(NodeImport& node) : node_(node), first_node_(node.emitted_count()) {}

  /// Gives what an iteration reads. Each needs an entry in `next_states`.
  Edge AddState(Edge first, bool keeps_shape);
  /// The number of the iteration, as an int64 of rank 0.
  Edge Counter();
  /// Gives the stacked scans, and then the last states. A condition that is left out holds.
  Edges Finish(Edge count, std::optional<Edge> condition = {},
               std::optional<Edge> next_condition = {});

  Edges next_states;
  Edges scans;

 private:
  /// What the body reads of the calls ahead of it. Constants are left to be folded.
  Edges Captures(const Edges& results) const;

  NodeImport& node_;
  int first_node_;
  Edges states_;
  std::optional<Edge> counter_;
};

/// Moves the axis along which a loop has stacked.
Edge WithFirstAxisAt(NodeImport& node, Edge stack, int64_t axis);

}  // namespace requant::onnx
