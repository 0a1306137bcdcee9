#pragma once

// Pooling regions of images to one size. `regions` has rows of picture, left, top, right and
// bottom; one whose picture does not exist gives zeros. Data and results are channels-last.

#include <cstdint>

#include "requant/tensor.h"

namespace requant::kernel {

struct RegionSampling {
  float scale;      ///< From the regions' coordinates to the data's.
  int64_t samples;  ///< Along each side of a bin. Unless positive, about one a pixel.
  bool centres_pixels;
  /// Each bin reads channels of its own: those of output channel c start at c * bins.
  bool position_sensitive;
  /// Takes the largest weighted neighbour of any sample, as ONNX does, and not the samples' mean.
  bool takes_max;
};

void AlignRegions(const RegionSampling& how, const Tensor& data, const Tensor& regions,
                  const Tensor& out);

/// The largest value among the whole pixels of each bin.
void MaxOverRegions(float scale, const Tensor& data, const Tensor& regions, const Tensor& out);

/// Their mean. Each of the `parts` * `parts` parts of a region reads channels of its own.
void MeanOverRegionParts(float scale, int64_t parts, const Tensor& data, const Tensor& regions,
                         const Tensor& out);

}  // namespace requant::kernel
