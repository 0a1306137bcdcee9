#pragma once

#include <optional>

#include "quantize/job.h"

namespace requant {

/// A recipe that has been carried out.
struct Attempt {
  /// Takes a draft through the remaining steps and the passes.
  Attempt(const Job& job, const Recipe& draft);

  /// The ranges before any step has renamed a tensor, as users give them.
  Ranges ranges;
  Recipe recipe;
  Model model;
  std::optional<Comparison> check;
  std::optional<GoalOutcome> goal;
};

}  // namespace requant
