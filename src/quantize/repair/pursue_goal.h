#pragma once

#include "quantize/repair/repair.h"

namespace requant {

struct Trial {
  Repairs repairs;
  Model model;
  GoalOutcome outcome;
};

/// Tries ever more repairs until the goal holds, and then fewer again. Gives the model with the
/// fewest that meets it, or else the best. `first` is the model that `start` gives.
Trial PursueGoal(const Goal& goal, const Builder& builder, const Repairs& start, const Model& first,
                 Repairer& repairer, const std::function<Comparison(const Model&)>& check);

}  // namespace requant
