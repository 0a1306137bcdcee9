// MXNet's operators that cut, join and pad tensors.

#include "io/onnx/export/translation.h"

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

Values Split(Translation& t) {
  const int64_t axis = t.Int("axis");
  Values parts = SameAs("Split", {{"axis", axis}})(t);
  if (t.Flag("squeeze_axis") && !(t.known_shape(0) && t.rank(0) == 1)) {
    for (Value& part : parts) part = t.Squeeze(part, {axis});
  }
  return parts;
}

Values Concat(Translation& t) { return SameAs("Concat", {{"axis", t.Int("dim")}})(t); }

Values Pad(Translation& t) {
  const Ints widths = t.Tuple("pad_width");
  const size_t rank = widths.size() / 2;
  Ints pads(2 * rank);
  for (size_t i = 0; i < pads.size(); ++i) pads[i % 2 * rank + i / 2] = widths[i];
  Values inputs{t.input(0), t.List(pads)};
  if (const double value = t.Double("constant_value"); value != 0) {
    inputs.push_back(t.Scalar(value, t.type(0)));
  }
  return {t.Emit("Pad", inputs, {{"mode", t.Text("mode")}})};
}

}  // namespace

REQUANT_EXPORT({"slice", Slice}, {"slice_axis", SliceAxis}, {"SliceChannel", Split},
               {"Concat", Concat}, {"Pad", Pad});

}  // namespace requant::onnx
