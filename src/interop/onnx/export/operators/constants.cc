// Operators whose results follow from shapes. Those without inputs have been folded by now.

#include "interop/onnx/export/operators/positions.h"

namespace requant::onnx {
namespace {

Values FilledLike(Translation& t, double value) {
  const Tensor element = Tensor({1}, std::vector{value}).As(t.output_type());
  return {t.Emit("ConstantOfShape", {t.Extents(t.input(0))}, {{"value", element}})};
}

Values ZerosLike(Translation& t) { return FilledLike(t, 0); }
Values OnesLike(Translation& t) { return FilledLike(t, 1); }
Values FullLike(Translation& t) { return FilledLike(t, t.Double("fill_value")); }

Values ArangeLike(Translation& t) {
  const Value data = t.input(0);
  const DType dtype = t.output_type();
  Value steps = UpTo(t, t.Has("axis") ? ExtentOf(t, data, t.Int("axis")) : t.Emit("Size", {data}));
  if (t.Int("repeat") != 1) steps = t.Emit("Div", {steps, Whole(t, t.Int("repeat"))});
  const Value scaled = t.Emit("Mul", {t.Cast(steps, dtype), t.Scalar(t.Double("step"), dtype)});
  const Value values = t.Emit("Add", {scaled, t.Scalar(t.Double("start"), dtype)});
  return {t.Has("axis") ? values : ReshapeTo(t, values, t.Extents(data))};
}

Values SizeArray(Translation& t) { return {t.Unsqueeze(t.Emit("Size", t.inputs()), {0})}; }

Values IndexArray(Translation& t) {
  const Value data = t.input(0);
  const Value shape = t.Join({t.Extents(data), t.List({1})});
  Values parts;
  for (const int64_t axis : t.Has("axes") ? t.Tuple("axes") : Numbers(0, t.rank(0))) {
    const Ints later = Numbers(1, t.rank(0) - t.Axis(0, axis) + 1);
    parts.push_back(
        t.Emit("Expand", {t.Unsqueeze(UpTo(t, ExtentOf(t, data, axis)), later), shape}));
  }
  return {t.Emit("Concat", parts, {{"axis", int64_t{-1}}})};
}

}  // namespace

REQUANT_EXPORT({"zeros_like", ZerosLike}, {"ones_like", OnesLike}, {"_npi_full_like", FullLike},
               {"_contrib_arange_like", ArangeLike}, {"_requant_range", SameAs("Range")},
               {"shape_array", SameAs("Shape")}, {"size_array", SizeArray},
               {"_contrib_index_array", IndexArray});

}  // namespace requant::onnx
