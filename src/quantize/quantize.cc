// Quantizing from end to end. steps.cc lists how a recipe is chosen, and attempt.cc carries it out.

#include "requant/quantize.h"

#include "check/compare/measure.h"
#include "check/verdict/faults.h"
#include "check/verdict/verdict.h"
#include "core/threads.h"
#include "graph/recurrent_layers.h"
#include "quantize/attempt.h"
#include "quantize/preparation.h"
#include "quantize/repair/pursue_goal.h"
#include "quantize/steps.h"

namespace requant {
namespace {

std::vector<FloatNode> LeftInFloat(const Graph& graph, const Recipe& recipe) {
  std::vector<FloatNode> nodes;
  for (const Node& node : graph.nodes) {
    const auto entry = recipe.nodes.find(node.name);
    if (entry == recipe.nodes.end() || entry->second.scheme != Scheme::kFloat) continue;
    nodes.push_back({node.name, node.op->name, entry->second.reason});
  }
  return nodes;
}

void RequireEnough(const QuantizeOptions& options, const DataSource* data) {
  if (options.method != CalibrationMethod::kNone && data == nullptr && !options.statistics &&
      options.ranges.empty()) {
    Fail(ErrorKind::kInvalidOption,
         "there is no calibration data. Give some, or use the method 'none'");
  }
  if (!options.goal) return;
  if (data == nullptr)
    Fail(ErrorKind::kInvalidOption,
         "repairing towards a goal needs samples. Give calibration data");
  if (!options.goal->min_sqnr_db && !options.goal->drop)
    Fail(ErrorKind::kInvalidOption, "the goal is empty. Give an SQNR or a measure of the drop");
}

/// Nothing if the calibration data is ample.
std::optional<std::string> NarrowDataWarning(const Job& job) {
  if (!job.ranges.calibrates() || !job.ranges.is_narrow()) return std::nullopt;
  const int64_t samples = job.statistics.samples;
  const std::string cause =
      samples < kEnoughSamples
          ? Format("{} calibration sample{} too few", samples, samples == 1 ? " is" : "s are")
          : Format("the {} calibration samples are too alike", samples);
  return cause + " to show what the model will meet. Give some tens that differ as real inputs do";
}

double WorstSqnr(const Comparison& check) {
  double worst = HUGE_VAL;
  for (const OutputError& output : check.outputs) worst = std::min(worst, output.sqnr_db);
  return worst;
}

/// Whether each output is at least as close to float, and the worst clearly closer.
bool IsClearlyCloser(const Comparison& check, const Comparison& other) {
  constexpr double kLeastGainDb = 1;
  return WorstSqnr(check) > WorstSqnr(other) + kLeastGainDb &&
         std::equal(check.outputs.begin(), check.outputs.end(), other.outputs.begin(),
                    other.outputs.end(), [](const OutputError& a, const OutputError& b) {
                      return a.sqnr_db >= b.sqnr_db - kLeastGainDb;
                    });
}

/// Whether plain extremes might do better than `auto` did, and the samples could show it.
bool IsWorthTryingNaive(const Job& job, const CheckSamples& samples, const Comparison& check) {
  constexpr double kGoodEnoughDb = 30;
  return samples.are_held_out() && 2 * check.samples >= kEnoughSamples && !job.ranges.is_narrow() &&
         WorstSqnr(check) < kGoodEnoughDb;
}

Attempt BestAttempt(const Model& model, const Preparation& prepared, const Job& job) {
  const QuantizeOptions& options = job.options;
  const auto check = [&](const Model& quantized) {
    return JudgeTally(MeasureOutputs(model, quantized, *OpenData(prepared.samples.batches()),
                                     {options.threads, nullptr, false, options.kinds}));
  };
  const Recipe draft = RunSteps(job, prepared.blank, Stage::kDraft, Stage::kRepair);
  Attempt best(job, draft);
  if (job.samples.empty()) return best;
  if (options.goal) best = PursueGoal(*options.goal, job, draft, std::move(best), check);
  best.check = check(best.model);
  if (!job.techniques.repair || options.goal ||
      !IsWorthTryingNaive(job, prepared.samples, *best.check)) {
    return best;
  }
  QuantizeOptions naive_options = options;
  naive_options.method = CalibrationMethod::kNaive;
  naive_options.enable.clear();
  const Job naive_job(prepared.blank, naive_options, prepared.exclusions, job.samples);
  Attempt naive(naive_job, RunSteps(naive_job, prepared.blank, Stage::kDraft, Stage::kRepair));
  naive.check = check(naive.model);
  return IsClearlyCloser(*naive.check, *best.check) ? naive : best;
}

}  // namespace

Recipe ChooseRecipe(const Model& model, DataSource* calibration, const QuantizeOptions& options) {
  if (options.goal) RequireEnough(options, calibration);
  const ThreadScope scope(ResolveThreadCount(options.threads));
  const Preparation prepared(model, calibration, options);
  const Job job(prepared.blank, options, prepared.exclusions, prepared.samples.calibrated());
  return BestAttempt(model, prepared, job).recipe;
}

QuantizeResult Quantize(const Model& model, DataSource* calibration,
                        const QuantizeOptions& options) {
  RequireEnough(options, calibration);
  RequireOutputs(model.graph(), options.kinds);
  const int threads = ResolveThreadCount(options.threads);
  const ThreadScope scope(threads);
  const Preparation prepared(model, calibration, options);
  const Job job(prepared.blank, options, prepared.exclusions, prepared.samples.calibrated());
  const Attempt best = BestAttempt(model, prepared, job);

  QuantizeResult result{best.model, best.check, best.recipe.warnings};
  result.left_in_float = LeftInFloat(job.graph, best.recipe);
  result.check_samples = prepared.samples.batches();
  result.check_is_held_out = prepared.samples.are_held_out();
  result.ranges = best.ranges;
  result.goal = best.goal;
  if (const std::optional<std::string> warning = NarrowDataWarning(job)) {
    result.warnings.push_back(*warning);
    if (result.check && result.check->verdict == Verdict::kSound)
      DoubtSamples(*result.check, kAlikeSamples);
  }
  const Graph& quantized = result.model.graph();
  if (std::none_of(quantized.nodes.begin(), quantized.nodes.end(), ComputesInIntegers)) {
    result.warnings.emplace_back("no node was quantized: each is excluded, or has no int8 form");
  }
  if (result.check && !result.check->damage.empty()) {
    result.check->nodes_at_fault =
        FindNodesAtFault(model, result.model, result.check_samples, threads);
  }
  return result;
}

}  // namespace requant
