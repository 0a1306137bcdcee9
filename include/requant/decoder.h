#pragma once

// Decoders: models that keep the keys and values of earlier tokens in a cache.

#include <string>
#include <vector>

#include "requant/model.h"

namespace requant {

/// The inputs that data for calibrating or comparing must have. For a decoder, these are the token
/// ids and an encoder's result: its cache, mask and positions are made where the data lacks them.
std::vector<std::string> DataInputs(const Model& model);

}  // namespace requant
