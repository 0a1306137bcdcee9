// Pooling and upsampling. Runtimes disagree on ceil_mode, so every window is placed by padding.

#include <algorithm>
#include <numeric>

#include "io/onnx/export/window.h"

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

/// How far past the padding the last window may stick out, on each axis.
Ints Overhang(const Translation& t, const Window& window) {
  const std::string convention = t.Text("pooling_convention");
  Ints overhang = convention == "full" ? window.strides : window.kernel;
  for (int64_t& extent : overhang) extent = convention == "valid" ? 0 : extent - 1;
  return overhang;
}

/// `op` on each window. One that holds only padding gives 0, and ONNX does not allow it.
Value PoolWindows(Translation& t, const std::string& op, const Value& x, Window window,
                  bool counts_padding) {
  const Window wanted = window;
  Ints spare(window.kernel.size());
  Ints wanted_spare = spare;
  for (size_t axis = 0; axis < spare.size(); ++axis) {
    if (window.before[axis] >= window.kernel[axis]) {
      Fail("its padding is as wide as its window, which ONNX does not allow");
    }
    window.after[axis] = std::min(window.after[axis], window.kernel[axis] - 1);
    spare[axis] = window.before[axis] + window.after[axis] - window.kernel[axis];
    wanted_spare[axis] = window.before[axis] + wanted.after[axis] - window.kernel[axis];
  }
  Attributes attributes = window.ToAttributes();
  if (counts_padding) attributes["count_include_pad"] = int64_t{1};
  Value pooled = t.Emit(op, {x}, attributes);
  if (spare == wanted_spare) return pooled;
  const auto steps = [&](const Ints& more) {
    return t.Emit("Div", {t.Emit("Add", {t.Extents(x, 2), t.List(more)}), t.List(window.strides)});
  };
  const Value lacking = t.Emit("Sub", {steps(wanted_spare), steps(spare)});
  return t.Emit("Pad", {pooled, t.Join({t.List(Ints(spare.size() + 4, 0)), lacking})});
}

Value SlidingPool(Translation& t, const std::string& kind, Value x) {
  Window window = WindowOf(t);
  const Ints overhang = Overhang(t, window);
  const Ints zeros(overhang.size(), 0);
  const bool is_padded = window.before != zeros || window.after != zeros;
  bool counts_padding =
      kind == "avg" && is_padded && (!t.Has("count_include_pad") || t.Flag("count_include_pad"));
  if (counts_padding && overhang != zeros) {
    // The padding counts, but not what lies beyond it.
    x = t.Emit("Pad", {x, PadList(t, window.before, window.after)});
    window.before = window.after = zeros;
    counts_padding = false;
  }
  std::transform(overhang.begin(), overhang.end(), window.after.begin(), window.after.begin(),
                 std::plus<>());
  if (kind == "max") return PoolWindows(t, "MaxPool", x, window, false);
  if (kind == "avg") return PoolWindows(t, "AveragePool", x, window, counts_padding);
  const auto taps = static_cast<double>(Shape(window.kernel).size());
  return t.Emit("Mul", {PoolWindows(t, "AveragePool", x, window, true), t.Scalar(taps)});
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
  const Value sum = pool("sum", t.Emit("Pow", {t.input(0), t.Scalar(power)}));
  const Value root = t.Emit("Pow", {t.Emit("Abs", {sum}), t.Scalar(1 / power)});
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
             DType::kFloat32);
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
    attributes["group"] = t.shape(1)[0];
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
