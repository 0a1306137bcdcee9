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

/// The extents of the axes [first, last), as a list.
inline Edge ExtentList(NodeImport& node, Edge data, int64_t first, int64_t last = Shape::kMaxRank) {
  return node.EmitOnnx("Shape", {data}, {{"start", first}, {"end", last}});
}

inline Edge JoinLists(NodeImport& node, const Edges& lists) {
  return node.EmitOnnx("Concat", lists, {{"axis", int64_t{0}}});
}

/// All elements of a tensor, as an int64 list.
inline Edge AsList(NodeImport& node, Edge numbers) {
  const Edge wide = node.EmitOnnx("CastLike", {numbers, node.Vector({})});
  return node.Emit("Reshape", {wide}, {{"shape", Ints{-1}}});
}

/// 0, 1 and so on as int64, for a count that is a list of one.
inline Edge CountUpTo(NodeImport& node, Edge count) {
  return node.EmitOnnx("Range", {node.Scalar(0, DType::kInt64), node.Emit("_np_squeeze", {count}),
                                 node.Scalar(1, DType::kInt64)});
}

/// The part of an axis between two lists of one.
inline Edge SliceBetween(NodeImport& node, Edge data, int64_t axis, Edge begin, Edge end) {
  return node.EmitOnnx("Slice", {data, begin, end, node.Vector({axis})});
}

}  // namespace requant::onnx
