#pragma once

// The repair that builds models and checks them. It comes after the cheap one, which only predicts.

#include <functional>

#include "quantize/attempt.h"

namespace requant {

using Checker = std::function<Comparison(const Model&)>;

/// Of the worst output.
double WorstSqnr(const Comparison& check);

/// Goes on while the model is damaged or far from float. `first` has been checked.
Attempt RepairUntilSound(const Job& job, Attempt first, const Checker& check);

/// Gives more of the 4-bit weights 8 bits, while that helps a model that is damaged, or whose
/// tokens diverge too far.
Attempt WidenUntilSound(const Job& job, Attempt first, const Checker& check);

/// Tries ever more remedies until the goal holds, and then fewer again. Gives the attempt with the
/// fewest that meets it, or else the best, checked. One that is damaged is repaired further.
Attempt PursueGoal(const Goal& goal, const Job& job, Attempt first, const Checker& check);

}  // namespace requant
