#pragma once

// Rounds the parameters of a layer without a look at its data.

#include <cstdint>
#include <vector>

#include "requant/tensor.h"

namespace requant {

/// The codes that a kernel takes as weights.
struct WeightGrid {
  /// Each two neighbours sum to at most kernel::kPairBound in size.
  bool pair_bounded = false;
  int32_t top = INT8_MAX;
  /// A row's largest weight keeps its nearest code, for a consumer that finds the scale from it.
  bool pins_peak = false;
};

struct Rounded {
  Tensor codes;
  Tensor min;
  Tensor max;
};

/// `what` is "weight" or "bias".
void RequireFinite(const Tensor& values, const char* what);

/// Chooses each row's range, and rounds each weight to its nearest code. All three are by row.
/// Unless `data_scale` is 0, the ranges leave room for `bias` in the sums.
Rounded RoundToNearest(const Tensor& rows, const WeightGrid& grid, float data_scale,
                       const std::vector<float>& bias);

/// In its own range, and so about as fine as the float. The layer takes it to the steps of its
/// sums. One range makes a smaller file, so each channel has its own only where the values lie far
/// apart.
Rounded RoundBias(const std::vector<float>& bias);

}  // namespace requant
