#pragma once

// Lists of axes, extents or indices. Old opsets hold them in attributes and new ones in inputs.
// Those that are constant can become attributes of MXNet's operators.

#include <algorithm>

#include "interop/onnx/import/node_import.h"

namespace requant::onnx {

/// The ends of a slice, any of which may be left open.
using OpenInts = std::vector<std::optional<int64_t>>;

/// The attribute of this name, or else the input. An empty vector if there is neither.
inline Edge ListInput(NodeImport& node, int input, const std::string& attribute) {
  if (const std::optional<Ints> values = node.attr<Ints>(attribute)) return node.Vector(*values);
  if (!node.has_input(input)) return node.Vector({});
  const Edge list = node.input(input);
  if (node.dtype(list) == DType::kInt64) return list;
  return node.Emit("Cast", {list}, {{"dtype", DType::kInt64}});
}

inline std::optional<Ints> ConstantList(const NodeImport& node, Edge list) {
  const std::optional<Tensor> value = node.constant(list);
  if (!value || value->shape().rank() > 1) return std::nullopt;
  return value->ToVector<int64_t>();
}

/// Whether the list is known, and an attribute can hold it with no value under `least`.
inline bool FitsAttribute(const std::optional<Ints>& list, int64_t least) {
  return list && std::all_of(list->begin(), list->end(),
                             [&](int64_t value) { return value >= least && value <= INT32_MAX; });
}

}  // namespace requant::onnx
