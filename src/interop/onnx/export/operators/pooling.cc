// Pooling and upsampling. Runtimes disagree on ceil_mode, so every window is placed by padding.

#include <algorithm>
#include <cfloat>
#include <numeric>

#include "interop/onnx/export/operators/window.h"

namespace requant::onnx {
namespace {

/// Pads of the spatial axes, as a list for Pad.
Value PadList(Translation& t, const Ints& before, const Ints& after) {
  Ints pads;
  for (const Ints& side : {before, after}) {
    pads.insert(pads.end(), 2, 0);
    pads.insert(pads.end(), side.begin(), side.end());
  }
  return t.List(pads);
}

/// The window with as much padding at the end as its last place may need. It holds some input in
/// each place, unless `keeps_empty`.
Window WithOverhang(Window window, const std::string& convention, bool keeps_empty) {
  if (convention == "valid") return window;
  if (!window.auto_pad.empty()) Fail("auto_pad has an ONNX form only with the convention valid");
  for (size_t axis = 0; axis < window.after.size(); ++axis) {
    int64_t& after = window.after[axis];
    after += (convention == "same" ? window.span(axis) : window.strides[axis]) - 1;
    if (!keeps_empty || convention == "ceil") after = std::min(after, window.span(axis) - 1);
  }
  return window;
}

/// The sum of each window, as a convolution of each channel by itself. It takes any window.
Value WindowSums(Translation& t, const Value& x, const Window& window) {
  Ints extents{1, 1};
  extents.insert(extents.end(), window.kernel.begin(), window.kernel.end());
  const Shape filter(extents);
  const Value ones = t.Constant(Tensor(filter, std::vector<float>(filter.size(), 1)).As(t.type(0)));
  const Value planes = t.Emit("Reshape", {x, t.Join({t.List({-1, 1}), t.Extents(x, 2)})});
  const Value sums = t.Emit("Conv", {planes, ones}, window.ToAttributes());
  return t.Emit("Reshape", {sums, t.Join({t.Extents(x, 0, 2), t.Extents(sums, 2)})});
}

Value Average(Translation& t, Value x, const Window& given, Window window) {
  const Ints zeros(window.kernel.size(), 0);
  bool counts_padding = !t.Has("count_include_pad") || t.Flag("count_include_pad");
  if (counts_padding && (window.after != given.after || window.is_dilated()) &&
      window.auto_pad.empty()) {
    // The padding counts, but not what lies beyond it.
    if (given.before != zeros || given.after != zeros) {
      x = t.Emit("Pad", {x, PadList(t, given.before, given.after)});
    }
    window.before = zeros;
    std::transform(window.after.begin(), window.after.end(), given.after.begin(),
                   window.after.begin(), std::minus<>());
    counts_padding = false;
  }
  if (window.is_dilated()) {
    const Value counts =
        counts_padding
            ? t.Scalar(static_cast<double>(Shape(window.kernel).size()), t.type(0))
            : WindowSums(t, t.Emit("Expand", {t.Scalar(1, t.type(0)), t.Extents(x)}), window);
    return t.Emit("Div",
                  {WindowSums(t, x, window), t.Emit("Max", {counts, t.Scalar(1, t.type(0))})});
  }
  Attributes attributes = window.ToAttributes();
  attributes["count_include_pad"] = int64_t{counts_padding};
  return t.Emit("AveragePool", {x}, attributes);
}

Value Maximum(Translation& t, Value x, Window window) {
  const Ints zeros(window.kernel.size(), 0);
  if (window.is_dilated() && window.auto_pad.empty()) {
    // Runtimes allow less padding than such a window may need.
    x = t.Emit("Pad", {x, PadList(t, window.before, window.after), t.Scalar(-FLT_MAX, t.type(0))});
    window.before = window.after = zeros;
  }
  return t.Emit("MaxPool", {x}, window.ToAttributes());
}

Value SlidingPool(Translation& t, const std::string& kind, const Value& x) {
  const Window given = WindowOf(t);
  const Window whole = WithOverhang(given, t.Text("pooling_convention"), true);
  if (kind == "sum") return WindowSums(t, x, whole);
  const Window window = WithOverhang(given, t.Text("pooling_convention"), false);
  for (size_t axis = 0; axis < given.kernel.size(); ++axis) {
    if (std::max(given.before[axis], given.after[axis]) >= given.span(axis)) {
      Fail("its padding is as wide as its window, which ONNX does not allow");
    }
  }
  Value pooled = kind == "max" ? Maximum(t, x, window) : Average(t, x, given, window);
  if (window.after == whole.after) return pooled;
  // A last window that holds only padding gives 0. Whether there is one depends on the data's size.
  const auto steps = [&](const Window& of) {
    Ints spare(of.kernel.size());
    for (size_t axis = 0; axis < spare.size(); ++axis) {
      spare[axis] = of.before[axis] + of.after[axis] - of.span(axis);
    }
    return t.Emit("Div", {t.Emit("Add", {t.Extents(x, 2), t.List(spare)}), t.List(of.strides)});
  };
  const Value lacking = t.Emit("Sub", {steps(whole), steps(window)});
  return t.Emit("Pad", {pooled, t.Join({t.List(Ints(given.kernel.size() + 4, 0)), lacking})});
}

Value GlobalPool(Translation& t, const std::string& kind, const Value& x) {
  if (kind != "sum") return t.Emit(kind == "max" ? "GlobalMaxPool" : "GlobalAveragePool", {x});
  Ints axes(std::max(t.rank(0) - 2, 0));
  std::iota(axes.begin(), axes.end(), 2);
  return t.Reduce("ReduceSum", x, axes, true);
}

Values Pooling(Translation& t) {
  const auto pool = [&](const std::string& kind, const Value& x) {
    return t.Flag("global_pool") ? GlobalPool(t, kind, x) : SlidingPool(t, kind, x);
  };
  if (t.Text("pool_type") != "lp") return {pool(t.Text("pool_type"), t.input(0))};
  // Unlike ONNX's LpPool, an odd power keeps the sign.
  const double power = t.Double("p_value");
  const Value sum = pool("sum", t.Emit("Pow", {t.input(0), t.Scalar(power, t.type(0))}));
  const Value root = t.Emit("Pow", {t.Emit("Abs", {sum}), t.Scalar(1 / power, t.type(0))});
  return {t.Emit("Mul", {root, t.Emit("Sign", {sum})})};
}

/// A matrix with a row for each of `count` cells, which averages the pixels that the cell touches.
Value CellMeans(Translation& t, int64_t axis, int64_t count) {
  const Value pixels = t.Squeeze(t.Extent(t.input(0), axis), {0});
  const Value cells = t.Scalar(static_cast<double>(count), DType::kInt64);
  // On a line of pixels * cells points, a pixel covers `cells` of them, and a cell `pixels`.
  const auto starts = [&](const Value& length) {
    return t.Emit("Range", {t.Scalar(0, DType::kInt64), t.Emit("Mul", {pixels, cells}), length});
  };
  const Value pixel = starts(cells);
  const Value cell = t.Unsqueeze(starts(pixels), {1});
  const Value touches =
      t.Cast(t.Emit("And", {t.Emit("Less", {pixel, t.Emit("Add", {cell, pixels})}),
                            t.Emit("Less", {cell, t.Emit("Add", {pixel, cells})})}),
             t.type(0));
  return t.Emit("Div", {touches, t.Reduce("ReduceSum", touches, {1}, true)});
}

Values AdaptivePooling(Translation& t) {
  Ints size = t.Tuple("output_size");
  size.resize(2, size.empty() ? 1 : size[0]);
  if (size == Ints{1, 1}) return SameAs("GlobalAveragePool")(t);
  const Shape data = t.known_shape(0).value_or(Shape::Filled(4, Shape::kOpen));
  if (data[2] > 0 && data[3] > 0 && data[2] % size[0] == 0 && data[3] % size[1] == 0) {
    const Ints cell{data[2] / size[0], data[3] / size[1]};
    return SameAs("AveragePool", {{"kernel_shape", cell}, {"strides", cell}})(t);
  }
  const Value rows = t.Emit("MatMul", {CellMeans(t, 2, size[0]), t.input(0)});
  return {t.Emit("MatMul", {rows, t.Transpose(CellMeans(t, 3, size[1]), {1, 0})})};
}

Values UpSampling(Translation& t) {
  const int64_t scale = t.Int("scale");
  if (t.Text("sample_type") == "bilinear") {
    const Ints pad(2, scale / 2);
    Attributes attributes =
        Window{Ints(2, 2 * scale - scale % 2), Ints(2, scale), Ints(2, 1), pad, pad}.ToAttributes();
    attributes["group"] = t.extent(1, 0);
    return SameAs("ConvTranspose", attributes)(t);
  }
  const Attributes repeats{{"mode", std::string("nearest")},
                           {"coordinate_transformation_mode", std::string("asymmetric")},
                           {"nearest_mode", std::string("floor")}};
  const auto factor = static_cast<float>(scale);
  Values parts = t.inputs();
  const Value factors = t.Constant(Tensor({4}, std::vector<float>{1, 1, factor, factor}));
  parts[0] = t.Emit("Resize", {parts[0], "", factors}, repeats);
  if (parts.size() == 1) return parts;
  for (size_t part = 1; part < parts.size(); ++part) {
    // From pixel centres, which no rounding of the factor moves to a neighbour.
    const Value size = t.Join({t.Extents(parts[part], 0, 2), t.Extents(parts[0], 2)});
    parts[part] = t.Emit("Resize", {parts[part], "", "", size});
  }
  return {t.Text("multi_input_mode") == "sum" ? t.Emit("Sum", parts)
                                              : t.Emit("Concat", parts, {{"axis", int64_t{1}}})};
}

}  // namespace

REQUANT_EXPORT({"Pooling", Pooling}, {"_contrib_AdaptiveAvgPooling2D", AdaptivePooling},
               {"UpSampling", UpSampling});

}  // namespace requant::onnx
