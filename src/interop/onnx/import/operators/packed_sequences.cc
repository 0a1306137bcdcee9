#include "interop/onnx/import/operators/packed_sequences.h"

#include "interop/onnx/import/operators/loop_import.h"

namespace requant::onnx {
namespace {

/// The beginning and end of a tensor's elements, and those of its extents.
constexpr int64_t kTableColumns = 4;

Edge JoinedRows(NodeImport& node, const Edges& parts) {
  return node.EmitOnnx("Concat", parts, {{"axis", int64_t{0}}});
}

Edge RowsBetween(NodeImport& node, Edge data, Edge begin, Edge end) {
  return node.Emit("_requant_dynamic_slice",
                   {data, begin, end, node.Vector({0}), node.Vector({1})});
}

Edge RowsFrom(NodeImport& node, Edge data, Edge begin) {
  return RowsBetween(node, data, begin, node.Vector({INT64_MAX}));
}

Edge RowCountList(NodeImport& node, Edge data) {
  return node.EmitOnnx("Shape", {data}, {{"end", int64_t{1}}});
}

Edge WithExtents(NodeImport& node, Edge data, const Ints& extents) {
  return node.Emit("_npx_reshape", {data}, {{"newshape", extents}});
}

Edge PositionList(NodeImport& node, Edge position) {
  return WithExtents(node, node.Emit("Cast", {position}, {{"dtype", DType::kInt64}}), {1});
}

}  // namespace

PackedSequence EmptySequence(NodeImport& node, DType dtype) {
  return {node.Constant(Tensor(dtype, {0})), node.Vector({}),
          node.Constant(Tensor(DType::kInt64, {0, kTableColumns}))};
}

PackedSequence Pack(NodeImport& node, const Edges& tensors) {
  PackedSequence packed;
  Edges elements;
  Edges extents;
  Edges table;
  Edge elements_end = node.Vector({0});
  Edge extents_end = elements_end;
  const auto add = [&](Edge list, Edges& lists, Edge& end) {
    lists.push_back(list);
    table.push_back(end);
    table.push_back(end = node.EmitOnnx("Add", {end, RowCountList(node, list)}));
  };
  for (const Edge tensor : tensors) {
    if (const std::optional<int> rank = node.rank(tensor)) packed.ranks.insert(*rank);
    add(WithExtents(node, tensor, {-1}), elements, elements_end);
    add(node.EmitOnnx("Shape", {tensor}), extents, extents_end);
  }
  packed.elements = JoinedRows(node, elements);
  packed.extents = JoinedRows(node, extents);
  packed.table = WithExtents(node, JoinedRows(node, table), {-1, kTableColumns});
  return packed;
}

bool IsSurelyEmpty(const NodeImport& node, const PackedSequence& sequence) {
  const Node& table = node.producer(sequence.table);
  return table.is_parameter && table.value.size() == 0;
}

Edge TensorCountOf(NodeImport& node, const PackedSequence& sequence) {
  return WithExtents(node, RowCountList(node, sequence.table), {});
}

Edge TensorAt(NodeImport& node, const PackedSequence& sequence, Edge position) {
  const Edge row =
      WithExtents(node, node.EmitOnnx("Gather", {sequence.table, position}), {kTableColumns});
  const auto column = [&](int64_t index) {
    return node.EmitOnnx("Gather", {row, node.Vector({index})});
  };
  Edge shape = RowsBetween(node, sequence.extents, column(2), column(3));
  // This tells inference the rank, and refuses a tensor of another.
  if (sequence.ranks.size() == 1 && *sequence.ranks.begin() > 0) {
    shape = WithExtents(node, shape, {*sequence.ranks.begin()});
  }
  return node.EmitOnnx("Reshape",
                       {RowsBetween(node, sequence.elements, column(0), column(1)), shape},
                       {{"allowzero", int64_t{1}}});
}

PackedSequence WithTensor(NodeImport& node, PackedSequence sequence, Edge tensor,
                          std::optional<Edge> position) {
  if (const std::optional<int> rank = node.rank(tensor)) sequence.ranks.insert(*rank);
  Edges columns;
  const auto append = [&](Edge& list, Edge more) {
    columns.push_back(RowCountList(node, list));
    list = JoinedRows(node, {list, more});
    columns.push_back(RowCountList(node, list));
  };
  append(sequence.elements, WithExtents(node, tensor, {-1}));
  append(sequence.extents, node.EmitOnnx("Shape", {tensor}));
  const Edge row = WithExtents(node, JoinedRows(node, columns), {1, kTableColumns});
  Edges rows{sequence.table, row};
  if (position) {
    const Edge place = PositionList(node, *position);
    rows = {RowsBetween(node, sequence.table, node.Vector({0}), place), row,
            RowsFrom(node, sequence.table, place)};
  }
  sequence.table = JoinedRows(node, rows);
  return sequence;
}

PackedSequence WithoutTensor(NodeImport& node, PackedSequence sequence, Edge position) {
  const Edge place = PositionList(node, position);
  const Edge rest = RowsFrom(node, RowsFrom(node, sequence.table, place), node.Vector({1}));
  sequence.table =
      JoinedRows(node, {RowsBetween(node, sequence.table, node.Vector({0}), place), rest});
  return sequence;
}

Edge JoinAll(NodeImport& node, const PackedSequence& sequence, int64_t axis, bool new_axis) {
  const Edge count = TensorCountOf(node, sequence);
  // Without its rank, a stack's first axis could not be moved in an ONNX file.
  if (new_axis && (axis == 0 || sequence.ranks.size() == 1)) {
    LoopImport loop(node);
    loop.scans.push_back(TensorAt(node, sequence, loop.Counter()));
    return WithFirstAxisAt(node, loop.Finish(count)[0], axis);
  }
  const auto part = [&](Edge position) {
    const Edge tensor = TensorAt(node, sequence, position);
    return new_axis ? node.Emit("expand_dims", {tensor}, {{"axis", axis}}) : tensor;
  };
  const Edge one = node.Scalar(1, DType::kInt64);
  const Edge rest = node.EmitOnnx("Sub", {count, one});
  const Edge first = part(node.Scalar(0, DType::kInt64));
  LoopImport loop(node);
  const Edge joined = loop.AddState(first, /*keeps_shape=*/false);
  const Edge next = part(node.EmitOnnx("Add", {loop.Counter(), one}));
  loop.next_states.push_back(node.EmitOnnx("Concat", {joined, next}, {{"axis", axis}}));
  return loop.Finish(rest)[0];
}

}  // namespace requant::onnx
