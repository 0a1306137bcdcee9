#pragma once

// The attributes of the two operators that resize.

#include "operator/vision/resize.h"

namespace requant {

struct BilinearResizeParam : dmlc::Parameter<BilinearResizeParam> {
  enum Mode { kSize, kLike, kOddScale, kEvenDown, kEvenUp, kOddDown, kOddUp };
  int height;
  int width;
  std::optional<float> scale_height;
  std::optional<float> scale_width;
  int mode;
  bool align_corners;

  DMLC_DECLARE_PARAMETER(BilinearResizeParam) {
    DMLC_DECLARE_FIELD(height).set_default(1).set_lower_bound(1).describe("Of the result.");
    DMLC_DECLARE_FIELD(width).set_default(1).set_lower_bound(1).describe("Of the result.");
    DMLC_DECLARE_FIELD(scale_height).set_default({}).describe("A factor, in place of height.");
    DMLC_DECLARE_FIELD(scale_width).set_default({}).describe("A factor, in place of width.");
    DMLC_DECLARE_FIELD(mode)
        .add_enum("size", kSize)
        .add_enum("like", kLike)
        .add_enum("odd_scale", kOddScale)
        .add_enum("to_even_down", kEvenDown)
        .add_enum("to_even_up", kEvenUp)
        .add_enum("to_odd_down", kOddDown)
        .add_enum("to_odd_up", kOddUp)
        .set_default(kSize)
        .describe("How the result's size is found. like takes that of a second input.");
    DMLC_DECLARE_FIELD(align_corners)
        .set_default(true)
        .describe("Aligns the centres of the corner pixels, and not their outer edges.");
  }
};

struct ResizeParam : dmlc::Parameter<ResizeParam>, Interpolation {
  enum Policy { kStretch, kNotLarger, kNotSmaller };
  bool by_sizes;
  Shape axes;
  int keep_aspect_ratio_policy;

  DMLC_DECLARE_PARAMETER(ResizeParam) {
    DMLC_DECLARE_FIELD(by_sizes).set_default(false).describe("Takes sizes, in place of scales.");
    DMLC_DECLARE_FIELD(axes).set_default({}).describe("Those that change. Default: all.");
    DMLC_DECLARE_FIELD(mode)
        .add_enum("nearest", kNearest)
        .add_enum("linear", kLinear)
        .add_enum("cubic", kCubic)
        .set_default(kNearest)
        .describe("The interpolation.");
    DMLC_DECLARE_FIELD(coordinate_transformation_mode)
        .add_enum("half_pixel", kHalfPixel)
        .add_enum("half_pixel_symmetric", kHalfPixelSymmetric)
        .add_enum("pytorch_half_pixel", kPytorchHalfPixel)
        .add_enum("align_corners", kAlignCorners)
        .add_enum("asymmetric", kAsymmetric)
        .add_enum("tf_half_pixel_for_nn", kHalfPixelForNearest)
        .add_enum("tf_crop_and_resize", kCrop)
        .set_default(kHalfPixel)
        .describe("Where results lie among the inputs. tf_crop_and_resize takes the input roi.");
    DMLC_DECLARE_FIELD(nearest_mode)
        .add_enum("round_prefer_floor", kPreferFloor)
        .add_enum("round_prefer_ceil", kPreferCeil)
        .add_enum("floor", kFloor)
        .add_enum("ceil", kCeil)
        .add_enum("floor_if_enlarging", kFloorIfEnlarging)
        .set_default(kPreferFloor)
        .describe("Which input is the nearest.");
    DMLC_DECLARE_FIELD(keep_aspect_ratio_policy)
        .add_enum("stretch", kStretch)
        .add_enum("not_larger", kNotLarger)
        .add_enum("not_smaller", kNotSmaller)
        .set_default(kStretch)
        .describe("Whether sizes are met exactly, or bound one scale for all axes.");
    DMLC_DECLARE_FIELD(cubic_coeff_a).set_default(-0.75F).describe("Shapes the cubic filter.");
    DMLC_DECLARE_FIELD(exclude_outside)
        .set_default(false)
        .describe("Gives no weight to places outside the data, where else its edge repeats.");
    DMLC_DECLARE_FIELD(antialias).set_default(false).describe("Widens the filter when shrinking.");
    DMLC_DECLARE_FIELD(extrapolation_value).set_default(0).describe("For a crop beyond the data.");
  }
};

}  // namespace requant
