#include "quantize/repair/pursue_goal.h"

#include <chrono>
#include <cmath>

#include "quantize/repair/remedies.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

GoalOutcome Judge(const Goal& goal, const Model& model,
                  const std::function<Comparison(const Model&)>& check) {
  GoalOutcome outcome{true};
  if (goal.min_sqnr_db) {
    outcome.sqnr_db = HUGE_VAL;
    for (const OutputError& output : check(model).outputs) {
      if (!(output.sqnr_db >= *outcome.sqnr_db) && !std::isnan(*outcome.sqnr_db))
        outcome.sqnr_db = output.sqnr_db;
    }
    outcome.is_met = *outcome.sqnr_db >= *goal.min_sqnr_db;
  }
  if (goal.drop) {
    outcome.drop = goal.drop(model);
    outcome.is_met = outcome.is_met && *outcome.drop <= goal.max_drop;
  }
  return outcome;
}

bool IsCloser(const Goal& goal, const GoalOutcome& a, const GoalOutcome& b) {
  const auto excess = [&](const GoalOutcome& outcome) {
    return std::pair(std::max(outcome.drop.value_or(0), goal.max_drop),
                     -outcome.sqnr_db.value_or(0));
  };
  return excess(a) < excess(b);
}

}  // namespace

std::string ToString(const GoalOutcome& outcome) {
  std::string text = Format("{} after {} trial{}", outcome.is_met ? "met" : "missed",
                            outcome.trials, outcome.trials == 1 ? "" : "s");
  if (outcome.sqnr_db) text += Format(", with an SQNR of {:.1f} dB", *outcome.sqnr_db);
  if (outcome.drop) text += Format(", with a drop of {:.4g}", *outcome.drop);
  return text;
}

Attempt PursueGoal(const Goal& goal, const Job& job, const Recipe& draft, Attempt first,
                   const std::function<Comparison(const Model&)>& check) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point began = Clock::now();
  int trials = 1;
  const auto has_budget = [&] {
    return trials < goal.max_trials &&
           std::chrono::duration<double>(Clock::now() - began).count() < goal.max_seconds;
  };
  Attempt best = std::move(first);
  GoalOutcome reached = Judge(goal, best.model, check);
  const std::vector<Recipe> ladder =
      reached.is_met || !has_budget() ? std::vector{draft} : Remedies(job, draft).Ladder();
  size_t missed = 0;
  size_t met = ladder.size();
  while (met - missed > 1 && has_budget()) {
    const size_t step =
        met < ladder.size() ? (missed + met) / 2 : std::min(2 * missed + 1, met - 1);
    Attempt attempt(job, ladder[step]);
    const GoalOutcome outcome = Judge(goal, attempt.model, check);
    ++trials;
    (outcome.is_met ? met : missed) = step;
    if (outcome.is_met || (!reached.is_met && IsCloser(goal, outcome, reached))) {
      best = std::move(attempt);
      reached = outcome;
    }
  }
  reached.trials = trials;
  best.goal = reached;
  return best;
}

}  // namespace requant
