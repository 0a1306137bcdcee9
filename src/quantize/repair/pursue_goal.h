#pragma once

#include <functional>

#include "quantize/attempt.h"

namespace requant {

/// Tries ever more remedies until the goal holds, and then fewer again. Gives the attempt with the
/// fewest that meets it, or else the best. `first` is what `draft` gives.
Attempt PursueGoal(const Goal& goal, const Job& job, const Recipe& draft, Attempt first,
                   const std::function<Comparison(const Model&)>& check);

}  // namespace requant
