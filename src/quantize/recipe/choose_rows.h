#pragma once

#include "quantize/job.h"

namespace requant {

/// Whether a kPerTensor node could be kPerRow: a layer, or with `smart` a product of activations.
bool CanTakeRowRanges(const Job& job, const Schemes& schemes, int id);

}  // namespace requant
