#pragma once

#include <string>

#include "interop/onnx/import/node_import.h"

namespace requant::onnx {

/// Emits `op`, a softmax or its like. Before opset 13, those took all axes from `axis` on as one.
inline Edge EmitSoftmax(NodeImport& node, const std::string& op, Edge data, int64_t axis,
                        int64_t opset) {
  if (opset >= 13 || axis == -1 || (axis < Shape::kMaxRank && node.rank(data) == axis + 1)) {
    return node.Emit(op, {data}, {{"axis", axis}});
  }
  const Edge rows = node.Emit(op, {node.EmitOnnx("Flatten", {data}, {{"axis", axis}})});
  return node.Emit("reshape_like", {rows, data});
}

}  // namespace requant::onnx
