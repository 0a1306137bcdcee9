// The operators that resize.

#include "interop/onnx/export/expression.h"
#include "interop/onnx/export/opset.h"
#include "operator/vision/resize_params.h"

namespace requant::onnx {
namespace {

/// The result's height and width.
Value BilinearExtents(Translation& t, const BilinearResizeParam& param) {
  if (param.mode == BilinearResizeParam::kLike) return t.Extents(t.input(1), 2);
  const bool by_size = param.mode == BilinearResizeParam::kSize;
  if (by_size && !param.scale_height) return t.List({param.height, param.width});
  const Expression extents{t, t.Extents(t.input(0), 2)};
  const Expression odd = extents.Apply("Mod", t.List({2}));
  const auto scaled = [&](const Value& whole) {
    if (!param.scale_height || !param.scale_width) Fail("it needs scale_height and scale_width");
    const Expression scales = Expression::Of(t, {*param.scale_height, *param.scale_width});
    return t.Cast(scales * t.Cast(whole, DType::kFloat32), DType::kInt64);
  };
  switch (param.mode) {
    case BilinearResizeParam::kOddScale:
      return odd + scaled(extents - odd);
    case BilinearResizeParam::kEvenDown:
      return extents - odd;
    case BilinearResizeParam::kEvenUp:
      return extents + odd;
    case BilinearResizeParam::kOddDown:
      return extents + odd - t.List({1});
    case BilinearResizeParam::kOddUp:
      return extents - odd + t.List({1});
    default:
      return scaled(extents);
  }
}

Values BilinearResize(Translation& t) {
  const auto& param = t.node.param<BilinearResizeParam>();
  const Value sizes = t.Join({t.Extents(t.input(0), 0, 2), BilinearExtents(t, param)});
  const std::string coordinates = param.align_corners ? "align_corners" : "half_pixel";
  return {
      t.Emit("Resize", {t.input(0), "", "", sizes},
             {{"mode", std::string("linear")}, {"coordinate_transformation_mode", coordinates}})};
}

std::string NearestMode(Translation& t) {
  const auto& param = t.node.param<ResizeParam>();
  if (param.nearest_mode != Interpolation::kFloorIfEnlarging) return t.Text("nearest_mode");
  // Scales that are computed come from Upsample, which only enlarges.
  if (param.mode != Interpolation::kNearest || !t.constant(1).has_data()) return "floor";
  const std::vector<float> scales = t.constant(1).ToVector<float>();
  if (std::all_of(scales.begin(), scales.end(), [](float s) { return s >= 1; })) return "floor";
  if (std::all_of(scales.begin(), scales.end(), [](float s) { return s <= 1; })) return "ceil";
  Fail("it rounds up on one axis and down on another, which has no form in opset {}",
       kWrittenOpset);
}

/// Spreads `groups` lists of values for the node's axes over as many lists for all axes.
Value OverAllAxes(Translation& t, const Value& values, const Value& defaults, int groups = 1) {
  const Shape& axes = t.node.param<ResizeParam>().axes;
  if (axes.rank() == 0) return values;
  Ints places;
  for (int64_t group = 0; group < groups; ++group) {
    for (const int64_t axis : axes) places.push_back(group * t.rank(0) + t.Axis(0, axis));
  }
  return t.Emit("ScatterElements", {defaults, t.List(places), values});
}

Value ResizeOfLaterOpsets(Translation& t) {
  const auto& param = t.node.param<ResizeParam>();
  const bool is_symmetric =
      param.coordinate_transformation_mode == Interpolation::kHalfPixelSymmetric;
  Attributes attributes{{kLeastOpsetNote, int64_t{is_symmetric ? 19 : 18}},
                        {"antialias", int64_t{param.antialias}},
                        {"cubic_coeff_a", param.cubic_coeff_a},
                        {"exclude_outside", int64_t{param.exclude_outside}},
                        {"extrapolation_value", param.extrapolation_value}};
  for (const char* name :
       {"mode", "nearest_mode", "coordinate_transformation_mode", "keep_aspect_ratio_policy"}) {
    attributes[name] = t.Text(name);
  }
  if (param.axes.rank() > 0) attributes["axes"] = t.Tuple("axes");
  Values inputs{t.input(0), param.crops() ? t.input(2) : ""};
  if (param.by_sizes) inputs.emplace_back();
  inputs.push_back(t.InputAs(1, param.by_sizes ? DType::kInt64 : DType::kFloat32));
  return t.Emit("Resize", inputs, attributes);
}

Values Resize(Translation& t) {
  const auto& param = t.node.param<ResizeParam>();
  if (param.antialias || param.keep_aspect_ratio_policy != ResizeParam::kStretch ||
      param.coordinate_transformation_mode == Interpolation::kHalfPixelSymmetric) {
    return {ResizeOfLaterOpsets(t)};
  }
  const auto for_each_axis = [&](float value) {
    return t.Emit("Expand", {t.Scalar(value), t.Extents(t.Extents(t.input(0)))});
  };
  Values inputs{t.input(0), "", ""};
  if (param.crops()) {
    const Value whole = t.Join({for_each_axis(0), for_each_axis(1)});
    inputs[1] = OverAllAxes(t, t.input(2), whole, 2);
  }
  if (param.by_sizes) {
    inputs.push_back(OverAllAxes(t, t.InputAs(1, DType::kInt64), t.Extents(t.input(0))));
  } else {
    inputs[2] = OverAllAxes(t, t.InputAs(1, DType::kFloat32), for_each_axis(1));
  }
  return {t.Emit("Resize", inputs,
                 {{"mode", t.Text("mode")},
                  {"coordinate_transformation_mode", t.Text("coordinate_transformation_mode")},
                  {"nearest_mode", NearestMode(t)},
                  {"cubic_coeff_a", param.cubic_coeff_a},
                  {"exclude_outside", int64_t{param.exclude_outside}},
                  {"extrapolation_value", param.extrapolation_value}})};
}

}  // namespace

REQUANT_EXPORT({"_contrib_BilinearResize2D", BilinearResize}, {"_requant_resize", Resize});

}  // namespace requant::onnx
