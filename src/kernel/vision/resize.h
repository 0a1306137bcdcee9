#pragma once

// Resizing along any axes: each output is a weighted sum of a few neighbouring inputs.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "requant/tensor.h"

namespace requant::kernel {

/// The weight of a neighbour at this distance, for linear and for cubic interpolation.
float LinearWeight(float distance);
float CubicWeight(float distance, float a);

/// What the outputs along one axis read. Output i takes entries [i * count, (i + 1) * count).
struct AxisTaps {
  int64_t count = 1;
  std::vector<int64_t> inputs;
  std::vector<float> weights;
};

class Resizer {
 public:
  /// `taps` has an entry for each axis, which is empty if the axis stays as it is. The tensors have
  /// one layout, and need no data.
  Resizer(const Tensor& in, const Tensor& out, std::vector<AxisTaps> taps);

  size_t scratch_bytes() const;
  /// With one tap on every axis, it copies elements of any type. Otherwise they are float32, or
  /// 8-bit codes with weights that are not negative; those are rounded to nearest, ties to even.
  void Run(const Tensor& in, const Tensor& out, std::byte* scratch) const;

 private:
  struct Axis {
    int64_t in_stride;
    int64_t out_extent;
    AxisTaps taps;
  };

  template <class Visit>
  void ForEachInputLine(int64_t out_line, const Visit& visit) const;
  template <class T>
  void Pick(const T* in, T* out) const;
  template <class T>
  void Blend(const T* in, T* out, std::byte* scratch) const;

  // In the order of memory: the axes that count lines, the last one that changes, and the rest.
  std::vector<Axis> outer_;
  Axis along_;
  int64_t inner_ = 1;

  int64_t out_lines_ = 1;
  int64_t in_line_size_ = 0;
  int64_t out_line_size_ = 0;
  bool picks_ = true;
};

}  // namespace requant::kernel
