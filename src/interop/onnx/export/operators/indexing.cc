// Operators that read and write at indices, or by the lengths of sequences.

#include "core/dtype.h"
#include "interop/onnx/export/operators/positions.h"
#include "interop/onnx/export/opset.h"

namespace requant::onnx {
namespace {

Value Indices(Translation& t, int input = 1) { return t.InputAs(input, DType::kInt64); }

/// ONNX refuses an index outside the axis, as the mode raise does.
Value IndicesWithin(Translation& t, int64_t axis, const std::string& mode) {
  if (mode == "raise") return Indices(t);
  const Value extent = ExtentOf(t, t.input(0), axis);
  if (mode == "wrap") return t.Emit("Mod", {Indices(t), extent});
  return t.Emit("Clip", {Indices(t), Whole(t, 0), t.Emit("Sub", {extent, Whole(t, 1)})});
}

Translator AlongAxis(const std::string& op) {
  return [op](Translation& t) {
    const int64_t axis = t.Int("axis");
    return Values{
        t.Emit(op, {t.input(0), IndicesWithin(t, axis, t.Text("mode"))}, {{"axis", axis}})};
  };
}

/// One element from each line along the axis, which is kept.
Value PickAlong(Translation& t, int64_t axis, const std::string& mode) {
  const Value shape =
      t.Emit("ScatterElements", {t.Extents(t.input(0)), t.List({axis}), t.List({1})});
  const Value indices = ReshapeTo(t, IndicesWithin(t, axis, mode), shape);
  return t.Emit("GatherElements", {t.input(0), indices}, {{"axis", axis}});
}

Values Pick(Translation& t) {
  const Value kept = PickAlong(t, t.Int("axis"), t.Text("mode"));
  if (t.Flag("keepdims")) return {kept};
  if (t.known_shape(0) && t.rank(0) == 1) return {ReshapeTo(t, kept, t.Extents(t.input(1)))};
  const Value picked = t.Squeeze(kept, {t.Int("axis")});
  if (t.known_shape(0)) return {picked};
  // From a vector, the result has the shape of the index. Any other keeps its own rank.
  const Value one = t.List({1});
  const Value is_vector = t.Emit("Equal", {t.Extents(t.Extents(kept)), one});
  const Value axes =
      t.Emit("Mul", {t.Cast(is_vector, DType::kInt64), t.Extents(t.Extents(t.input(1)))});
  return {t.Emit("Expand", {picked, t.Emit("Expand", {one, axes})})};
}

Values BatchTake(Translation& t) {
  return {ReshapeTo(t, PickAlong(t, -1, "clip"), t.Extents(t.input(1)))};
}

/// MXNet's tuples run along the first axis, and ONNX's along the last.
Value Tuples(Translation& t) {
  Ints order = Numbers(1, t.rank(1));
  order.push_back(0);
  return t.Transpose(Indices(t), order);
}

Values GatherNd(Translation& t) { return {t.Emit("GatherND", {t.input(0), Tuples(t)})}; }

Values OnnxGatherNd(Translation& t) {
  return {t.Emit("GatherND", {t.input(0), Indices(t)}, {{"batch_dims", t.Int("batch_dims")}})};
}

Values ScatterNd(Translation& t) {
  const Value zeros = t.Emit("Expand", {t.Scalar(0, t.type(0)), t.List(t.Tuple("shape"))});
  return {t.Emit("ScatterND", {zeros, Tuples(t), t.input(0)})};
}

Values IndexCopy(Translation& t) {
  return {t.Emit("ScatterND", {t.input(0), t.Unsqueeze(Indices(t), {-1}), t.input(2)})};
}

Translator BroadcastsUpdates(const std::string& reduction) {
  return [reduction](Translation& t) {
    const Value tuples = t.rank(1) < 2 ? t.Reshape(Indices(t), {-1, 1}) : Tuples(t);
    const Value rest =
        t.Emit("Slice", {t.Extents(t.input(0)), t.Extent(tuples, -1), t.List({INT64_MAX})});
    const Value updates = t.Emit("Expand", {t.input(2), t.Join({t.Extents(tuples, 0, -1), rest})});
    return Values{t.Emit("ScatterND", {t.input(0), tuples, updates}, {{"reduction", reduction}})};
  };
}

Values Scatter(Translation& t, const std::string& op, Attributes attributes) {
  const std::string reduction = t.Text("reduction");
  if (reduction == "max" || reduction == "min") attributes[kLeastOpsetNote] = int64_t{18};
  attributes["reduction"] = reduction;
  return {t.Emit(op, {t.input(0), Indices(t), t.input(2)}, attributes)};
}

Values OnnxScatterNd(Translation& t) { return Scatter(t, "ScatterND", {}); }
Values ScatterElements(Translation& t) {
  return Scatter(t, "ScatterElements", {{"axis", t.Int("axis")}});
}

/// ONNX's OneHot would count a negative index from the end.
Values OneHot(Translation& t) {
  const Value places = UpTo(t, Whole(t, t.Int("depth")));
  const Value marks = t.Emit("Equal", {t.Unsqueeze(Indices(t, 0), {-1}), places});
  const Tensor values({2}, std::vector{t.Double("off_value"), t.Double("on_value")});
  return {Gather(t, t.Constant(values.As(t.output_type())), t.Cast(marks, DType::kInt32))};
}

Values DynamicOneHot(Translation& t) { return SameAs("OneHot", {{"axis", t.Int("axis")}})(t); }

/// Only those from the end change, so that an index outside stays outside.
Values ResolveIndices(Translation& t) {
  const Value indices = Indices(t, 0);
  const Value from_end = t.Emit("Add", {indices, Whole(t, t.Int("extent"))});
  return {t.Emit("Where", {t.Emit("Less", {indices, Whole(t, 0)}), from_end, indices})};
}

Values BooleanMask(Translation& t) {
  return {t.Emit("Compress", {t.input(0), t.InputAs(1, DType::kBool)}, {{"axis", t.Int("axis")}})};
}

Value NonZero(Translation& t) { return t.Emit("NonZero", {t.InputAs(0, DType::kBool)}); }

Values NonzeroRows(Translation& t) { return {t.Transpose(NonZero(t), {1, 0})}; }

/// The padding is left out, since the slice that follows would cut it off.
Values PaddedNonzero(Translation& t) {
  const Value indices = NonZero(t);
  return {indices, t.Extent(indices, 1)};
}

Values PaddedUnique(Translation& t) {
  // ONNX Runtime has it for few types.
  const Value data = t.InputAs(0, IsFloating(t.type(0)) ? t.type(0) : DType::kInt64);
  const Values lists = t.EmitMany(4, "Unique", {data},
                                  {{"axis", int64_t{0}}, {"sorted", int64_t{t.Flag("sorted")}}});
  return {lists[1], lists[2], lists[3], t.Extent(lists[1], 0)};
}

Value Lengths(Translation& t) {
  if (t.Flag("use_sequence_length")) return Indices(t);
  const int64_t axis = t.Int("axis");
  return t.Emit("Expand", {t.Extent(t.input(0), axis), t.Extent(t.input(0), 1 - axis)});
}

Values SequenceMask(Translation& t) {
  if (!t.Flag("use_sequence_length")) return t.inputs();
  const int64_t axis = t.Int("axis");
  const Value times = t.Unsqueeze(UpTo(t, ExtentOf(t, t.input(0), axis)), {1 - axis});
  const Value inside = t.Emit("Less", {times, t.Unsqueeze(Indices(t), {axis})});
  return {t.Emit("Where", {t.Unsqueeze(inside, Numbers(2, t.rank(0))), t.input(0),
                           t.Scalar(t.Double("value"), t.type(0))})};
}

Values SequenceLast(Translation& t) {
  const int64_t axis = t.Int("axis");
  Values tuple(2, t.Unsqueeze(UpTo(t, ExtentOf(t, t.input(0), 1 - axis)), {1}));
  tuple[axis] = t.Unsqueeze(t.Emit("Sub", {Lengths(t), Whole(t, 1)}), {1});
  return {t.Emit("GatherND", {t.input(0), t.Emit("Concat", tuple, {{"axis", int64_t{1}}})})};
}

Values SequenceReverse(Translation& t) {
  const int64_t axis = t.Int("axis");
  return {t.Emit("ReverseSequence", {t.input(0), Lengths(t)},
                 {{"time_axis", axis}, {"batch_axis", 1 - axis}})};
}

}  // namespace

REQUANT_EXPORT({"take", AlongAxis("Gather")},
               {"_requant_gather_elements", AlongAxis("GatherElements")}, {"pick", Pick},
               {"batch_take", BatchTake}, {"gather_nd", GatherNd},
               {"_requant_gather_nd", OnnxGatherNd}, {"scatter_nd", ScatterNd},
               {"_contrib_index_copy", IndexCopy}, {"_requant_scatter_nd", OnnxScatterNd},
               {"_requant_scatter_elements", ScatterElements},
               {"_npx_index_update", BroadcastsUpdates("none")},
               {"_npx_index_add", BroadcastsUpdates("add")}, {"one_hot", OneHot},
               {"_requant_dynamic_one_hot", DynamicOneHot},
               {"_requant_resolve_indices", ResolveIndices}, {"_contrib_boolean_mask", BooleanMask},
               {"_npx_nonzero", NonzeroRows}, {"_requant_padded_nonzero", PaddedNonzero},
               {"_requant_padded_unique", PaddedUnique}, {"SequenceMask", SequenceMask},
               {"SequenceLast", SequenceLast}, {"SequenceReverse", SequenceReverse});

}  // namespace requant::onnx
