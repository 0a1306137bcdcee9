#include <algorithm>
#include <cmath>

#include "quantize/repair/persist.h"
#include "quantize/repair/remedies.h"
#include "quantize/repair/weight_bits.h"
#include "quantize/tuning.h"

namespace requant {
namespace {

bool IsDamaged(const Attempt& attempt) { return !attempt.check->damage.empty(); }

/// In a sound model the outputs count alike: one with a low SQNR may just be near zero.
double SqnrOf(const Attempt& attempt, bool by_worst) {
  const Comparison& check = *attempt.check;
  if (by_worst || check.outputs.empty()) return WorstSqnr(check);
  double sum = 0;
  for (const OutputError& output : check.outputs)
    sum += std::min(tuning::kGoodEnoughDb, output.sqnr_db);
  return sum / static_cast<double>(check.outputs.size());
}

/// Of the outputs that are tokens, or 0.
double WorstDivergence(const Attempt& attempt) {
  double worst = 0;
  for (const OutputError& output : attempt.check->outputs) {
    worst = std::max(worst, output.kl_divergence.value_or(0));
  }
  return worst;
}

/// How many times its present time a model may take afterwards.
double MostSlowdown(bool is_damaged, double sqnr_db) {
  if (is_damaged || sqnr_db < tuning::kSqnrForFloatLayersDb) return HUGE_VAL;
  return sqnr_db < tuning::kPoorDb ? tuning::kMostSlowdownOfPoor : tuning::kMostSlowdown;
}

/// Takes `best` towards the aim, with remedies up to `most`.
void Climb(const Job& job, Remedies& remedies, Precision most, const Checker& check,
           Attempt& best) {
  remedies.MeasureFor(most);
  const bool by_worst = IsDamaged(best);
  // Float layers that show no gain yet may show it with the next, so the search goes on from there.
  Recipe draft = best.draft;
  double sqnr_db = SqnrOf(best, by_worst);
  const double most_time = remedies.Predict(draft).time * MostSlowdown(IsDamaged(best), sqnr_db);
  for (int round = 0; round < tuning::kMostRounds; ++round) {
    const double wanted_db = std::max(tuning::kAimDb - sqnr_db, tuning::kLeastStepDb);
    const double noise = remedies.Predict(draft).noise;
    // Predictions add up, but what is measured cannot fall much below 0 dB. Above that, the
    // measurement tells how far off they are.
    const double enough = sqnr_db < tuning::kLeastStepDb
                              ? std::min(noise, 1.0) * std::pow(10, -tuning::kAimDb / 10)
                              : noise * std::pow(10, -wanted_db / 10);
    const double short_db = std::max(tuning::kSqnrForFloatLayersDb - sqnr_db, 0.0) +
                            (IsDamaged(best) ? tuning::kLeastStepDb : 0);
    const double tolerable = std::min(noise, 1.0) * std::pow(10, -short_db / 10);
    const std::vector<Remedy> ladder = remedies.Ladder(draft, most, {enough, most_time, tolerable});
    if (ladder.empty()) return;
    draft = remedies.With(ladder, std::move(draft));
    Attempt next(job, draft);
    next.check = check(next.model);
    sqnr_db = SqnrOf(next, by_worst);
    const bool is_better = IsDamaged(best) == IsDamaged(next)
                               ? sqnr_db >= SqnrOf(best, by_worst) + tuning::kLeastGainOfRoundDb
                               : IsDamaged(best);
    // The error that is left is none that these remedies reach, such as that of the weights.
    const bool is_stuck = !is_better && most != Precision::kFloat;
    if (is_better) best = std::move(next);
    if (is_stuck) return;
    if (!IsDamaged(best) && (!is_better || sqnr_db >= tuning::kAimDb - tuning::kLeastGainOfRoundDb))
      return;
  }
}

}  // namespace

double WorstSqnr(const Comparison& check) {
  double worst = HUGE_VAL;
  for (const OutputError& output : check.outputs) worst = std::min(worst, output.sqnr_db);
  return worst;
}

Attempt WidenUntilSound(const Job& job, Attempt first, const Checker& check) {
  const double before_db = WorstSqnr(*first.check);
  const double bytes_before = BytesInGroups(first.draft);
  Attempt best = std::move(first);
  for (int round = 0; round < tuning::kMostRounds; ++round) {
    const double divergence = WorstDivergence(best);
    if (!IsDamaged(best) && divergence <= tuning::kAimOfDivergence) break;
    std::optional<Recipe> wider =
        WithWiderWeights(job, best.draft,
                         IsDamaged(best) ? tuning::kLeastShareOfNarrowWeightsInNeed
                                         : tuning::kLeastShareOfNarrowWeights);
    if (!wider) break;
    Attempt next(job, *std::move(wider));
    next.check = check(next.model);
    const double gain_db = divergence > tuning::kAimOfDivergence
                               ? 10 * std::log10(divergence / WorstDivergence(next))
                               : SqnrOf(next, true) - SqnrOf(best, true);
    const bool is_better =
        IsDamaged(best) == IsDamaged(next) ? gain_db >= tuning::kLeastGainDb : IsDamaged(best);
    if (!is_better) break;
    best = std::move(next);
    // Such layers take as long as reading their weights does.
    best.repair = {before_db, BytesInGroups(best.draft) / bytes_before, 0};
  }
  return best;
}

Attempt RepairUntilSound(const Job& job, Attempt first, const Checker& check) {
  const double before_db = WorstSqnr(*first.check);
  if (!IsDamaged(first) && SqnrOf(first, false) >= tuning::kAimDb - tuning::kLeastGainOfRoundDb)
    return first;
  const Recipe draft = first.draft;
  Remedies remedies(job, draft);
  Attempt best = std::move(first);
  Climb(job, remedies, Precision::kInt16, check, best);
  // A float layer is slow, and its last bits depend on the CPU.
  if (IsDamaged(best) || SqnrOf(best, false) < tuning::kSqnrForFloatLayersDb) {
    Climb(job, remedies, Precision::kFloat, check, best);
  }
  const Prediction before = remedies.Predict(draft);
  const Prediction after = remedies.Predict(best.draft);
  if (WorstSqnr(*best.check) != before_db) {
    best.repair = {before_db, after.time / before.time,
                   before.integer_layers - after.integer_layers};
  }
  return best;
}

std::string ToString(const RepairOutcome& outcome) {
  std::string text = Format("from {:.1f} dB, for an estimated {:.2f} times the time of a run",
                            outcome.sqnr_before_db, outcome.slowdown);
  if (outcome.float_layers > 0) {
    text += Format(", with {} more layer{} in float", outcome.float_layers,
                   outcome.float_layers == 1 ? "" : "s");
  }
  return text;
}

}  // namespace requant
