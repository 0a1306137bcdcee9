#pragma once

#include <vector>

#include "core/encoding.h"

namespace requant {

/// The extremes of each channel of a tensor, widened to hold 0. The channels are on the axis that
/// varies fastest in memory.
struct ChannelExtremes {
  /// Takes a float32 tensor. Values that are not finite are left out.
  void Add(const Tensor& values);
  void Merge(const ChannelExtremes& other);

  int64_t size() const { return static_cast<int64_t>(max.size()); }
  Range operator[](int64_t channel) const { return {min[channel], max[channel]}; }

  /// For statistics_file.h.
  template <class Visit>
  void ForEachField(Visit& visit) {
    visit(rank, axis, min, max);
  }
  bool IsSound() const { return min.size() == max.size(); }

  int rank = -1;  ///< Before the first tensor.
  int axis = 0;
  /// Both are empty if the tensors differed in their channels, or had too many.
  std::vector<float> min;
  std::vector<float> max;
};

}  // namespace requant
