#pragma once

// Where the outputs of a resized axis lie among its inputs, in the terms of ONNX's Resize.

#include "kernel/vision/resize.h"

namespace requant {

struct Interpolation {
  enum Mode { kNearest, kLinear, kCubic };
  enum Coordinates {
    kHalfPixel,
    kHalfPixelSymmetric,
    kPytorchHalfPixel,
    kAlignCorners,
    kAsymmetric,
    kHalfPixelForNearest,
    kCrop,
  };
  enum Rounding { kPreferFloor, kPreferCeil, kFloor, kCeil, kFloorIfEnlarging };

  int mode = kLinear;
  int coordinate_transformation_mode = kHalfPixel;
  int nearest_mode = kPreferFloor;
  float cubic_coeff_a = -0.75F;
  bool exclude_outside = false;
  bool antialias = false;
  float extrapolation_value = 0;

  bool crops() const { return coordinate_transformation_mode == kCrop; }
};

struct ResizedAxis {
  int64_t in = 1;
  int64_t out = 1;
  float scale = 1;
  /// What kCrop keeps, as shares of the axis.
  float start = 0;
  float end = 1;

  /// The scale follows from the two extents.
  static ResizedAxis Between(int64_t in, int64_t out);

  /// The place of an output among the inputs.
  float Source(const Interpolation& how, int64_t output) const;
  /// Empty if the axis stays as it is.
  kernel::AxisTaps Taps(const Interpolation& how) const;
};

}  // namespace requant
