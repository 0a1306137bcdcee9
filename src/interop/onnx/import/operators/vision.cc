// Boxes, regions, grids and deformable convolutions.

#include <cmath>

#include "interop/onnx/import/node_import.h"

namespace requant::onnx {
namespace {

void NonMaxSuppression(NodeImport& node) {
  const auto input_or = [&](int index, double otherwise, DType dtype) {
    return node.has_input(index) ? node.input(index) : node.Scalar(otherwise, dtype);
  };
  const Edges found =
      node.EmitAll("_requant_select_boxes",
                   {node.input(0), node.input(1), input_or(2, 0, DType::kInt64),
                    input_or(3, 0, DType::kFloat32), input_or(4, -INFINITY, DType::kFloat32)},
                   {{"format", node.flag("center_point_box") ? "center" : "corner"}});
  node.SetOutput(0, node.EmitOnnx("Slice", {found[0], node.Vector({0}), found[1]}));
}

void RoiAlign(NodeImport& node) {
  const std::string mode = node.attr<std::string>("mode", "avg");
  const std::string coordinates = node.attr<std::string>(
      "coordinate_transformation_mode", node.opset() < 16 ? "output_half_pixel" : "half_pixel");
  if (mode != "avg" && mode != "max") Fail("there is no mode '{}'", mode);
  if (coordinates != "half_pixel" && coordinates != "output_half_pixel") {
    Fail("there is no coordinate_transformation_mode '{}'", coordinates);
  }
  const Edge pictures = node.Emit("Cast", {node.input(2)}, {{"dtype", DType::kFloat32}});
  const Edge regions =
      node.Emit("Concat", {node.Emit("expand_dims", {pictures}, {{"axis", 1}}), node.input(1)},
                {{"num_args", 2}, {"dim", 1}});
  const Ints size{node.attr<int64_t>("output_height", 1), node.attr<int64_t>("output_width", 1)};
  node.Return(mode == "avg" ? "_contrib_ROIAlign" : "_requant_roi_align_max",
              {node.input(0), regions},
              {{"pooled_size", size},
               {"spatial_scale", node.attr("spatial_scale", 1.0F)},
               {"sample_ratio", node.attr<int64_t>("sampling_ratio", 0)},
               {"aligned", coordinates == "half_pixel"}});
}

void MaxRoiPool(NodeImport& node) {
  node.Return("ROIPooling", {node.input(0), node.input(1)},
              {{"pooled_size", node.RequireAttr<Ints>("pooled_shape")},
               {"spatial_scale", node.attr("spatial_scale", 1.0F)}});
}

void GridSample(NodeImport& node) {
  std::string mode = node.attr<std::string>("mode", "linear");
  if (mode == "bilinear" || mode == "bicubic") mode.erase(0, 2);  // Their names until opset 20.
  node.Return("_requant_grid_sample", {node.input(0), node.input(1)},
              {{"mode", mode},
               {"padding_mode", node.attr<std::string>("padding_mode", "zeros")},
               {"align_corners", node.flag("align_corners")}});
}

void AffineGrid(NodeImport& node) {
  node.Return("_requant_affine_grid", {node.input(0), node.input(1)},
              {{"align_corners", node.flag("align_corners")}});
}

void DeformConv(NodeImport& node) {
  enum Input { kData, kWeight, kOffset, kBias, kMask };
  const std::optional<Tensor> weight = node.constant(node.input(kWeight));
  std::optional<Ints> kernel = node.attr<Ints>("kernel_shape");
  if (weight && weight->shape().rank() == 4) kernel = {weight->shape()[2], weight->shape()[3]};
  if (!kernel) Fail("it needs a constant weight for two spatial axes, or kernel_shape");
  Ints pads = node.attr<Ints>("pads", {});
  pads.resize(pads.size() / 2);
  Edges inputs{node.input(kData), node.input(kOffset)};
  if (node.has_input(kMask)) inputs.push_back(node.input(kMask));
  const Edge patches = node.Emit("_requant_deformed_patches", inputs,
                                 {{"kernel", *kernel},
                                  {"stride", node.attr<Ints>("strides", {})},
                                  {"dilate", node.attr<Ints>("dilations", {})},
                                  {"pad", pads},
                                  {"num_deformable_group", node.attr<int64_t>("offset_group", 1)},
                                  {"with_mask", node.has_input(kMask)}});
  inputs = {patches, node.Emit("Reshape", {node.input(kWeight)}, {{"shape", Ints{0, -1, 1, 1}}})};
  if (node.has_input(kBias)) inputs.push_back(node.input(kBias));
  node.SetOutput(
      0, node.EmitOnnx("Conv", inputs,
                       {{"kernel_shape", Ints{1, 1}}, {"group", node.attr<int64_t>("group", 1)}}));
}

const ImportTable kVisionImports{{"NonMaxSuppression", NonMaxSuppression},
                                 {"RoiAlign", RoiAlign},
                                 {"MaxRoiPool", MaxRoiPool},
                                 {"GridSample", GridSample},
                                 {"AffineGrid", AffineGrid},
                                 {"DeformConv", DeformConv}};

}  // namespace
}  // namespace requant::onnx
