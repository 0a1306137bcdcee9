#pragma once

#include <nlohmann/json.hpp>

#include "fuzz/dice.h"

namespace requant::fuzz {

/// Replaces, removes or repeats one value anywhere in a document.
void MutateJson(nlohmann::json& document, Dice& dice);

}  // namespace requant::fuzz
