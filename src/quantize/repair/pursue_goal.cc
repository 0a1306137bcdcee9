#include <chrono>
#include <cmath>

#include "quantize/repair/persist.h"
#include "quantize/repair/remedies.h"
#include "quantize/repair/weight_bits.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

GoalOutcome OutcomeOf(const Goal& goal, const Model& model, const Checker& check) {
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

Attempt PursueGoal(const Goal& goal, const Job& job, Attempt first, const Checker& check) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point began = Clock::now();
  int trials = 1;
  const auto is_out_of_time = [&] {
    return std::chrono::duration<double>(Clock::now() - began).count() >= goal.max_seconds;
  };
  const auto has_budget = [&] { return trials < goal.max_trials && !is_out_of_time(); };
  Attempt best = std::move(first);
  GoalOutcome reached = OutcomeOf(goal, best.model, check);
  Recipe draft = best.draft;
  while (!reached.is_met && has_budget()) {
    std::optional<Recipe> wider = WithWiderWeights(job, draft, 0);
    if (!wider) break;
    draft = *std::move(wider);
    Attempt attempt(job, draft);
    const GoalOutcome outcome = OutcomeOf(goal, attempt.model, check);
    ++trials;
    if (outcome.is_met || IsCloser(goal, outcome, reached)) {
      best = std::move(attempt);
      reached = outcome;
    }
  }
  Remedies remedies(job, draft, is_out_of_time);
  std::vector<Remedy> ladder;
  if (!reached.is_met && has_budget()) {
    remedies.MeasureFor(Precision::kInt16);
    ladder = remedies.Ladder(draft, Precision::kInt16, {0});
    remedies.MeasureFor(Precision::kFloat);
    for (const Remedy& remedy :
         remedies.Ladder(remedies.With(ladder, draft), Precision::kFloat, {-1})) {
      ladder.push_back(remedy);
    }
  }
  // These count remedies.
  size_t missed = 0;
  size_t met = ladder.size() + 1;
  while (met - missed > 1 && has_budget()) {
    const size_t step =
        met <= ladder.size() ? (missed + met) / 2 : std::min(2 * missed + 1, met - 1);
    Attempt attempt(
        job, remedies.With({ladder.begin(), ladder.begin() + static_cast<ptrdiff_t>(step)}, draft));
    const GoalOutcome outcome = OutcomeOf(goal, attempt.model, check);
    ++trials;
    (outcome.is_met ? met : missed) = step;
    if (outcome.is_met || (!reached.is_met && IsCloser(goal, outcome, reached))) {
      best = std::move(attempt);
      reached = outcome;
    }
  }
  best.check = check(best.model);
  // A loose goal must not leave damage that the default repair would mend.
  if (reached.is_met && !best.check->damage.empty() && job.techniques.repair && has_budget()) {
    Attempt sound = RepairUntilSound(job, best, check);
    const GoalOutcome outcome = OutcomeOf(goal, sound.model, check);
    ++trials;
    if (outcome.is_met) {
      best = std::move(sound);
      reached = outcome;
    }
  }
  reached.trials = trials;
  best.goal = reached;
  return best;
}

}  // namespace requant
