#pragma once

// The attributes of the operators that pool regions.

#include "operator/common.h"

namespace requant {

struct RegionParam : dmlc::Parameter<RegionParam> {
  Shape pooled_size;
  float spatial_scale;

  DMLC_DECLARE_PARAMETER(RegionParam) {
    DMLC_DECLARE_FIELD(pooled_size).describe("The height and width of each result.");
    DMLC_DECLARE_FIELD(spatial_scale).describe("From the regions' coordinates to the data's.");
  }
};

struct AlignParam : dmlc::Parameter<AlignParam> {
  int sample_ratio;
  bool position_sensitive;
  bool aligned;

  DMLC_DECLARE_PARAMETER(AlignParam) {
    DMLC_DECLARE_FIELD(sample_ratio)
        .set_default(-1)
        .set_range(-1, 1024)
        .describe("Samples along each side of a bin. Unless positive, about one a pixel.");
    DMLC_DECLARE_FIELD(position_sensitive)
        .set_default(false)
        .describe("Each bin reads channels of its own.");
    DMLC_DECLARE_FIELD(aligned).set_default(false).describe("Pixel i has its centre at i + 0.5.");
  }
};

}  // namespace requant
