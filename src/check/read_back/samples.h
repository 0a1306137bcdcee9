#pragma once

// The inputs on which a written file is tried.

#include <string>
#include <vector>

#include "requant/model.h"

namespace requant {

/// The sample, and then the same cut or repeated along the model's open extents, down to a batch
/// of 1. The model need not take those.
std::vector<Feed> AtSeveralSizes(const Model& model, const Feed& sample);

/// As in "data [1,3,224,224], mask [1,224]".
std::string SizesOf(const Feed& feed);

}  // namespace requant
