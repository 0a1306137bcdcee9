#pragma once

#include "quantize/job.h"
#include "quantize/repair/sensitivity.h"

namespace requant {

/// How long a run would take, in int8 multiply-adds. It is a model and no measurement, so that the
/// same input always gives the same file.
double EstimateTime(const Graph& graph, const Schemes& schemes,
                    const std::map<std::string, Work>& work);

}  // namespace requant
