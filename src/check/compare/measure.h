#pragma once

#include "check/compare/tally.h"

namespace requant {

/// Runs both models on `data`, whose batches must fit them, and sums up how their outputs differ.
Tally MeasureOutputs(const Model& reference, const Model& model, DataSource& data,
                     const CompareOptions& options);

}  // namespace requant
