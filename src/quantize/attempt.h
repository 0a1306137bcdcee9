#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "quantize/job.h"

namespace requant {

/// Takes a draft through the remaining steps. `ranges` gets those that users may give back.
Recipe FinishRecipe(const Job& job, const Recipe& draft, Ranges* ranges = nullptr);

/// A draft that has been finished and carried out. It does not keep the finished recipe, whose
/// equalized weights are as large as the float model.
struct Attempt {
  Attempt(const Job& job, Recipe given_draft);

  QuantizeOptions options;
  Recipe draft;
  Ranges ranges;
  std::map<std::string, NodeRecipe> nodes;
  Model model;
  std::optional<Comparison> check;
  std::optional<GoalOutcome> goal;
  std::optional<RepairOutcome> repair;
};

}  // namespace requant
