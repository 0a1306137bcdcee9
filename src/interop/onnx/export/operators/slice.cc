// Operators that cut and join tensors.

#include "interop/onnx/export/operators/positions.h"

namespace requant::onnx {
namespace {

Values Slice(Translation& t) {
  const auto begin = t.TupleWithNone("begin");
  auto end = t.TupleWithNone("end");
  auto step = t.TupleWithNone("step");
  end.resize(begin.size());
  step.resize(begin.size());
  Ints starts, ends, axes, steps;
  for (size_t axis = 0; axis < begin.size(); ++axis) {
    const int64_t by = step[axis].value_or(1);
    if (by == 1 && begin[axis].value_or(0) == 0 && !end[axis]) continue;
    starts.push_back(begin[axis].value_or(by > 0 ? 0 : -1));
    ends.push_back(end[axis].value_or(by > 0 ? INT64_MAX : INT64_MIN));
    axes.push_back(static_cast<int64_t>(axis));
    steps.push_back(by);
  }
  if (axes.empty()) return t.inputs();
  return {t.Emit("Slice", {t.input(0), t.List(starts), t.List(ends), t.List(axes), t.List(steps)})};
}

Values SliceAxis(Translation& t) {
  return {
      t.Slice(t.input(0), t.Int("axis"), t.Int("begin"), t.Has("end") ? t.Int("end") : INT64_MAX)};
}

Values DynamicSlice(Translation& t) {
  Values inputs = t.inputs();
  for (const int input : {3, 4}) {
    if (IsLeftOut(t, input)) inputs[input].clear();
  }
  return {t.Emit("Slice", inputs)};
}

Values SliceLike(Translation& t) {
  Ints axes = t.Tuple("axes");
  for (int64_t& axis : axes) axis = t.Axis(0, axis);
  const Value like = t.Extents(t.input(1));
  if (axes.empty()) return {t.Emit("Slice", {t.input(0), t.Emit("Sub", {like, like}), like})};
  const Value list = t.List(axes);
  return {t.Emit("Slice", {t.input(0), t.List(Ints(axes.size())), Gather(t, like, list), list})};
}

Values Crop(Translation& t) {
  const Value size = t.Int("num_args") == 2 ? t.Extents(t.input(1), 2) : t.List(t.Tuple("h_w"));
  const Value margin = t.Emit("Sub", {t.Extents(t.input(0), 2), size});
  const Value first =
      t.Flag("center_crop") ? t.Emit("Div", {margin, Whole(t, 2)}) : t.List(t.Tuple("offset"));
  return {t.Emit("Slice", {t.input(0), first, t.Emit("Add", {first, size}), t.List({2, 3})})};
}

/// Without sizes, into equal parts.
Values Split(Translation& t, int64_t axis, const std::optional<Value>& sizes = {}) {
  const Values inputs = sizes ? Values{t.input(0), *sizes} : Values{t.input(0)};
  return t.EmitMany(t.node.num_outputs, "Split", inputs, {{"axis", axis}});
}

Values Squeezed(Translation& t, int64_t axis, Values parts) {
  if (!t.Flag("squeeze_axis") || (t.known_shape(0) && t.rank(0) == 1)) return parts;
  for (Value& part : parts) {
    part = t.Squeeze(part, {axis});
    if (!t.known_shape(0)) part = t.WithAnAxis(part);
  }
  return parts;
}

Values SliceChannel(Translation& t) { return Squeezed(t, t.Int("axis"), Split(t, t.Int("axis"))); }

Values SplitAlong(Translation& t, int64_t axis) {
  const int64_t count = t.node.num_outputs;
  if (t.Int("sections") > 0) {
    // Part i has (extent + count - 1 - i) / count elements.
    const Value raised = t.Emit("Sub", {t.Extent(t.input(0), axis), t.List(Numbers(1 - count, 1))});
    return Squeezed(t, axis, Split(t, axis, t.Emit("Div", {raised, Whole(t, count)})));
  }
  Ints borders = t.Tuple("indices");
  borders.push_back(INT64_MAX);
  Values parts(count);
  for (int64_t i = 0; i < count; ++i)
    parts[i] = t.Slice(t.input(0), axis, borders[i], borders[i + 1]);
  return Squeezed(t, axis, parts);
}

Values SplitV2(Translation& t) { return SplitAlong(t, t.Int("axis")); }
Values HorizontalSplit(Translation& t) { return SplitAlong(t, t.rank(0) > 1 ? 1 : 0); }

Values DynamicSplit(Translation& t) {
  const int64_t axis = t.Int("axis");
  if (!IsLeftOut(t, 1)) return Squeezed(t, axis, Split(t, axis, t.input(1)));
  const int64_t count = t.node.num_outputs;
  const Value extent = ExtentOf(t, t.input(0), axis);
  const Value size = t.Emit("Div", {t.Emit("Add", {extent, Whole(t, count - 1)}), Whole(t, count)});
  const Value left = t.Emit("Sub", {extent, t.Emit("Mul", {size, t.List(Numbers(0, count))})});
  return Squeezed(t, axis, Split(t, axis, t.Emit("Clip", {left, Whole(t, 0), size})));
}

/// Joins the inputs, each after `prepare(its number)`.
Values Join(Translation& t, int64_t axis, const std::function<Value(int)>& prepare) {
  Values parts(t.node.inputs.size());
  for (size_t part = 0; part < parts.size(); ++part) parts[part] = prepare(static_cast<int>(part));
  return {t.Emit("Concat", parts, {{"axis", axis}})};
}

Translator Concat(const std::string& axis_name) {
  return [axis_name](Translation& t) {
    if (t.Has(axis_name)) return SameAs("Concat", {{"axis", t.Int(axis_name)}})(t);
    return Join(t, 0, [&](int part) { return t.Reshape(t.input(part), {-1}); });
  };
}

Values Stack(Translation& t) {
  const int64_t axis = t.Int("axis");
  return Join(t, axis, [&](int part) { return t.Unsqueeze(t.input(part), {axis}); });
}

/// NumPy's ways to stack. `new_axes[r]` are those that a part of rank r gets.
Translator StackAlong(int64_t axis, const std::vector<Ints>& new_axes) {
  return [=](Translation& t) {
    const bool are_lists = new_axes.size() == 1 && t.rank(0) < 2;
    return Join(t, are_lists ? 0 : axis, [&](int part) {
      const size_t rank = t.rank(part);
      return t.Unsqueeze(t.input(part), rank < new_axes.size() ? new_axes[rank] : Ints());
    });
  };
}

}  // namespace

REQUANT_EXPORT({"slice", Slice}, {"slice_axis", SliceAxis},
               {"_requant_dynamic_slice", DynamicSlice}, {"slice_like", SliceLike}, {"Crop", Crop},
               {"SliceChannel", SliceChannel}, {"_split_v2", SplitV2},
               {"_npi_hsplit", HorizontalSplit}, {"_requant_dynamic_split", DynamicSplit},
               {"Concat", Concat("dim")}, {"_npi_concatenate", Concat("axis")}, {"stack", Stack},
               {"_npi_vstack", StackAlong(0, {{0, 1}, {0}})}, {"_npi_hstack", StackAlong(1, {{0}})},
               {"_npi_column_stack", StackAlong(1, {{0, 1}, {1}})},
               {"_npi_dstack", StackAlong(2, {{0, 1, 2}, {0, 2}, {2}})});

}  // namespace requant::onnx
