#pragma once

// Reading images between their pixels: at the points of a grid, under a deformed window, and over
// regions. Data and results are float32 and channels-last; all else is row-major.

#include <array>
#include <cstdint>

#include "kernel/conv/window.h"
#include "requant/tensor.h"

namespace requant::kernel {

/// The inputs along one axis that a point between them reads. With none, it reads zero.
struct PointTaps {
  int count = 0;
  std::array<int64_t, 4> inputs{};
  std::array<float, 4> weights{};

  void Add(int64_t input, float weight) {
    inputs[count] = input;
    weights[count++] = weight;
  }
};

/// Linear interpolation among `extent` inputs, which repeats the first and the last.
PointTaps ClampedTaps(float place, int64_t extent);

/// Adds `gain` times a point's first `channels` values to `sums`. Pixels are `depth` apart.
void AddPoint(const float* image, int64_t width, int64_t depth, const PointTaps& y,
              const PointTaps& x, float gain, int64_t channels, float* sums);

struct GridSampling {
  enum Mode { kLinear, kNearest, kCubic };
  enum Padding { kZeros, kBorder, kReflection };

  int mode = kLinear;
  int padding_mode = kZeros;
  bool align_corners = false;
};

/// `grid` is (batch, the result's extents..., coordinates). Those run from -1 to 1, the last axis's
/// first. There are one to three.
void SampleGrid(const GridSampling& how, const Tensor& data, const Tensor& grid, const Tensor& out);

/// Writes what each tap of a window reads when `offsets`, (batch, groups * taps * 2, y, x), move
/// it. Tap t of channel c becomes channel c * taps + t. `mask` multiplies each tap, and may be
/// null. With `hard_edge`, a tap reads zero outside the image, and else it fades over one pixel.
void SampleDeformed(const Window& window, bool hard_edge, const Tensor& data, const Tensor& offsets,
                    const float* mask, const Tensor& out);

}  // namespace requant::kernel
