#pragma once

#include <vector>

#include "kernel/grouped/weights.h"
#include "quantize/statistics/input_moments.h"
#include "requant/recipe.h"

namespace requant {

struct RoundedGroups {
  kernel::GroupedWeights weights;
  /// For each row, what a bias must add to make up for the mean of the error. It may be empty.
  std::vector<float> corrections;
};

/// Chooses each group's grid, and rounds the weights. With `moments`, both are for the least error
/// on data like that, which `scaling` has changed since.
RoundedGroups RoundInGroups(const Tensor& matrix, const kernel::GroupShape& shape,
                            const InputMoments* moments, const ChannelScaling& scaling);

}  // namespace requant
