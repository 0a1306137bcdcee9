#pragma once

#include <cstddef>
#include <vector>

#include "runtime/plan.h"

namespace requant {

/// Gives each buffer, of these sizes, a place for the steps from its writer to its last reader.
void PlaceBuffers(std::vector<size_t> bytes, Plan& plan);

}  // namespace requant
