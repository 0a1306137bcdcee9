#pragma once

#include "quantize/job.h"

namespace requant {

/// What a node did in one run.
struct Work {
  double multiply_adds = 0;
  double elements = 0;  ///< Of its first result.
};

/// Whether a float node is a function that its layer applies to its own accumulators.
bool IsFusedFunction(const Job& job, const Schemes& schemes, int id);

/// How long a run would take, in int8 multiply-adds. It is a model and no measurement, so that the
/// same input always gives the same file.
double EstimateTime(const Job& job, const Schemes& schemes,
                    const std::map<std::string, Work>& work);

}  // namespace requant
