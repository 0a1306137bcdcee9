#pragma once

#include <vector>

#include "requant/model.h"

namespace requant::cli {

/// The same values on every call. An open batch counts as 1, and an unknown type as float32.
Feed RandomFeed(const std::vector<TensorInfo>& inputs);

}  // namespace requant::cli
