#pragma once

#include <optional>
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
  /// The mean of the extremes of single samples.
  Range Typical(int64_t channel) const;

  /// For statistics_file.h.
  template <class Visit>
  void ForEachField(Visit& visit) {
    visit(rank, axis, min, max);
    visit.version >= 2 ? visit(samples, min_sums, max_sums) : AssumeUsualPeaks();
  }
  /// For a file of version 1, which has only the extremes.
  void AssumeUsualPeaks();
  bool IsSound() const {
    return min.size() == max.size() && min_sums.size() == max_sums.size() &&
           min_sums.size() == (samples > 0 ? min.size() : 0);
  }

  int rank = -1;  ///< Before the first tensor.
  int axis = 0;
  /// Both are empty if the tensors differed in their channels, or had too many.
  std::vector<float> min;
  std::vector<float> max;
  /// Of each sample's extremes.
  int64_t samples = 0;
  std::vector<double> min_sums;
  std::vector<double> max_sums;
};

}  // namespace requant
