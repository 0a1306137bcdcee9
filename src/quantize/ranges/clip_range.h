#pragma once

// A range with the least squared error takes an error from clipping to be as bad as one from
// rounding. But a layer that looks for edges magnifies the second, and may not mind the first.

#include <functional>

#include "core/encoding.h"

namespace requant {

struct NoisyRange {
  Range range;
  double noise;
};

/// Moves each end towards zero while that lowers the noise at the model's outputs.
NoisyRange Clip(NoisyRange start, const std::function<double(Range)>& noise_of);

/// Whether Clip can arrive at `range` from `start`.
bool IsClipped(Range range, Range start);

}  // namespace requant
