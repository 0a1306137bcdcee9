// Regions, grids and deformed windows.

#include "interop/onnx/export/expression.h"
#include "interop/onnx/export/opset.h"

namespace requant::onnx {
namespace {

/// ONNX Runtime refuses a region of a picture that does not exist, which MXNet pads with.
struct Regions {
  explicit Regions(Translation& t)
      : rows(t, t.input(1)), pictures(rows.Columns(0).Apply("Max", 0)) {}

  /// Zeros for those regions.
  Value Blanked(Translation& t, const Value& pooled) const {
    const Value exists = t.Unsqueeze(rows.Columns(0).Apply("Greater", -1), {2, 3});
    return t.Emit("Where", {exists, pooled, t.Scalar(0)});
  }

  Expression rows;
  Expression pictures;
};

Values RoiAlign(Translation& t) {
  const Regions regions(t);
  const Ints size = t.Tuple("pooled_size");
  const std::string mode = t.node.Is("_contrib_ROIAlign") ? "avg" : "max";
  const std::string coordinates = t.Flag("aligned") ? "half_pixel" : "output_half_pixel";
  Value pooled = t.Emit("RoiAlign",
                        {t.input(0), regions.rows.Columns(1, 4),
                         t.Cast(t.Squeeze(regions.pictures, {1}), DType::kInt64)},
                        {{"mode", mode},
                         {"coordinate_transformation_mode", coordinates},
                         {"output_height", size.at(0)},
                         {"output_width", size.at(1)},
                         {"sampling_ratio", std::max<int64_t>(t.Int("sample_ratio"), 0)},
                         {"spatial_scale", t.Float("spatial_scale")}});
  if (t.Flag("position_sensitive")) {
    // Of the bins of channel (c, bin), each keeps only its own.
    const int64_t bins = size[0] * size[1];
    Ints diagonal(bins);
    for (int64_t bin = 0; bin < bins; ++bin) diagonal[bin] = bin * (bins + 1);
    const Value own = t.Emit("Gather", {t.Reshape(pooled, {0, -1, bins * bins}), t.List(diagonal)},
                             {{"axis", int64_t{2}}});
    pooled = t.Reshape(own, {0, 0, size[0], size[1]});
  }
  return {regions.Blanked(t, pooled)};
}

Values RoiPooling(Translation& t) {
  const Regions regions(t);
  const Value pooled = t.Emit(
      "MaxRoiPool", {t.input(0), regions.pictures.Beside(regions.rows.Columns(1, 4))},
      {{"pooled_shape", t.Tuple("pooled_size")}, {"spatial_scale", t.Float("spatial_scale")}});
  return {regions.Blanked(t, pooled)};
}

/// Each pixel's share in each bin along an axis of the data, as (regions, bins, pixels).
Expression BinShares(Translation& t, int64_t axis, int64_t bins) {
  const Expression corners{t, t.Unsqueeze(t.input(1), {1})};
  // Halves round away from zero.
  const Expression whole = (corners.Apply("Abs") + 0.5).Apply("Floor") * corners.Apply("Sign");
  const float scale = t.Float("spatial_scale");
  const Expression start = whole.Columns(4 - axis) * scale;
  const Expression size =
      ((whole.Columns(6 - axis) + 1) * scale - start).Apply("Max", 0.1) / static_cast<double>(bins);
  const Expression bin{t, t.Unsqueeze(Counting(t, t.List({bins})), {1})};
  const Expression pixels = Counting(t, t.Extent(t.input(0), axis));
  const Value within = pixels.Apply("GreaterOrEqual", (bin * size + start).Apply("Floor"))
                           .Apply("And", pixels.Apply("Less", (bin + 1) * size + start));
  const Expression ones{t, t.Cast(within, DType::kFloat32)};
  return ones / Expression(t, t.Reduce("ReduceSum", ones, {2}, true)).Apply("Max", 1);
}

Values PartsPooling(Translation& t) {
  const int64_t bins = t.Int("pooled_size");
  const int64_t parts = t.Int("group_size") > 0 ? t.Int("group_size") : bins;
  Ints part_of_bin(bins);
  for (int64_t bin = 0; bin < bins; ++bin) part_of_bin[bin] = bin * parts / bins;
  const Value shape = t.Join({t.List({0, -1, parts, parts}), t.Extents(t.input(0), 2)});
  Value maps = t.Emit("Reshape", {t.input(0), shape});
  for (const int64_t axis : {2, 3}) {
    maps = t.Emit("Gather", {maps, t.List(part_of_bin)}, {{"axis", axis}});
  }
  const Value pictures =
      t.Cast(t.Cast(t.Slice(t.input(1), 1, 0, 1), DType::kInt64), DType::kFloat32);
  const Value in_picture = Counting(t, t.Extent(t.input(0), 0)).Apply("Equal", pictures);
  return {t.Emit(
      "Einsum",
      {maps, BinShares(t, 3, bins), BinShares(t, 2, bins), t.Cast(in_picture, DType::kFloat32)},
      {{"equation", std::string("ncpqyx,rqx,rpy,rn->rcpq")}})};
}

Values GridSample(Translation& t) {
  const std::string mode = t.Text("mode");
  Attributes attributes{{"mode", mode == "nearest" ? mode : "bi" + mode},
                        {"padding_mode", t.Text("padding_mode")},
                        {"align_corners", int64_t{t.Flag("align_corners")}}};
  if (t.known_shape(0) && t.rank(0) != 4) attributes[kLeastOpsetNote] = int64_t{20};
  return {t.Emit("GridSample", t.inputs(), attributes)};
}

/// From places in pixels to those from -1 to 1.
Expression Normalized(const Expression& places, const Expression& extents, bool aligns_corners) {
  return (aligns_corners ? places * 2 / (extents - 1).Apply("Max", 1)
                         : (places * 2 + 1) / extents) -
         1;
}

Values AffineGrid(Translation& t) {
  if (t.extent(1, 0) != 4) {
    return {t.Emit(
        "AffineGrid", t.inputs(),
        {{"align_corners", int64_t{t.Flag("align_corners")}}, {kLeastOpsetNote, int64_t{20}}})};
  }
  const Value extents = t.Slice(t.input(1), 0, 2);
  const Value points =
      Normalized(PixelPlaces(t, extents), WidthAndHeight(t, extents), t.Flag("align_corners"));
  const Value factors = t.Unsqueeze(t.Transpose(t.input(0), {0, 2, 1}), {1});
  const Expression turned{t, t.Emit("MatMul", {points, t.Slice(factors, 2, 0, 2)})};
  return {turned + t.Slice(factors, 2, 2)};
}

Values FlowGrid(Translation& t) {
  const Value extents = t.Extents(t.input(0), 2);
  const Expression moved = PixelPlaces(t, extents) + t.Transpose(t.input(0), {0, 2, 3, 1});
  return {t.Transpose(Normalized(moved, WidthAndHeight(t, extents), true), {0, 3, 1, 2})};
}

/// Each group of channels is sampled as a picture of its own, at a grid of (taps, pixels).
Values DeformedPatches(Translation& t) {
  const auto x_and_y = [&](const std::string& name, int64_t otherwise) {
    Ints values = t.Tuple(name);
    values.resize(2, otherwise);
    return WidthAndHeight(t, t.List(values));
  };
  const Ints kernel = t.Tuple("kernel");
  const int64_t taps = kernel.at(0) * kernel.at(1);
  const Value pictures =
      t.Emit("Mul", {t.Extent(t.input(0), 0), t.List({t.Int("num_deformable_group")})});
  const auto by_group = [&](int input, const Value& rest) {
    return t.Emit("Reshape", {t.input(input), t.Join({pictures, rest})});
  };
  const Value in_extents = t.Extents(t.input(0), 2);
  const Value out_extents = t.Extents(t.input(1), 2);
  const Expression window =
      PixelPlaces(t, t.List(kernel)) * x_and_y("dilate", 1) - x_and_y("pad", 0);
  const Expression starts = PixelPlaces(t, out_extents) * x_and_y("stride", 1);
  const Expression offsets{t, t.Transpose(by_group(1, t.List({taps, 2, -1})), {0, 1, 3, 2})};
  const Expression places = Expression(t, t.Reshape(window, {-1, 1, 2})) +
                            t.Reshape(starts, {-1, 2}) +
                            offsets.Columns(1).Beside(offsets.Columns(0));
  const Expression extents = WidthAndHeight(t, in_extents);
  const std::string padding = t.Flag("hard_edge") ? "border" : "zeros";
  const Value images = by_group(0, t.Join({t.List({-1}), in_extents}));
  Expression patches{t, t.Emit("GridSample", {images, Normalized(places, extents, false)},
                               {{"padding_mode", padding}})};
  if (t.Flag("hard_edge")) {
    const Value within =
        places.Apply("GreaterOrEqual", 0).Apply("And", places.Apply("Less", extents));
    const Value inside = t.Reduce("ReduceMin", t.Cast(within, DType::kFloat32), {3}, false);
    patches = patches * t.Unsqueeze(inside, {1});
  }
  if (t.Flag("with_mask")) patches = patches * by_group(2, t.List({1, taps, -1}));
  return {
      t.Emit("Reshape", {patches, t.Join({t.Extent(t.input(0), 0), t.List({-1}), out_extents})})};
}

}  // namespace

REQUANT_EXPORT({"_contrib_ROIAlign", RoiAlign}, {"_requant_roi_align_max", RoiAlign},
               {"ROIPooling", RoiPooling}, {"_contrib_PSROIPooling", PartsPooling},
               {"_requant_grid_sample", GridSample}, {"_requant_affine_grid", AffineGrid},
               {"_requant_flow_grid", FlowGrid}, {"_requant_deformed_patches", DeformedPatches});

}  // namespace requant::onnx
