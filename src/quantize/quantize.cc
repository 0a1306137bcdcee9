// Quantizing from end to end. steps.cc lists how a recipe is chosen, and attempt.cc carries it out.

#include "requant/quantize.h"

#include "check/compare/measure.h"
#include "check/verdict/faults.h"
#include "check/verdict/verdict.h"
#include "core/threads.h"
#include "graph/recurrent_layers.h"
#include "quantize/attempt.h"
#include "quantize/preparation.h"
#include "quantize/recipe/edit.h"
#include "quantize/repair/persist.h"
#include "quantize/repair/weight_bits.h"
#include "quantize/steps.h"
#include "quantize/tuning.h"

namespace requant {
namespace {

std::vector<FloatNode> LeftInFloat(const Graph& graph, const Attempt& attempt) {
  std::vector<FloatNode> nodes;
  for (const Node& node : graph.nodes) {
    const auto entry = attempt.nodes.find(node.name);
    if (entry == attempt.nodes.end() || entry->second.scheme != Scheme::kFloat) continue;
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

/// Whether each output is at least as close to float, and the worst clearly closer.
bool IsClearlyCloser(const Comparison& check, const Comparison& other) {
  constexpr double kLeastGainDb = 1;
  return WorstSqnr(check) > WorstSqnr(other) + kLeastGainDb &&
         (check.damage.empty() || !other.damage.empty()) &&
         std::equal(check.outputs.begin(), check.outputs.end(), other.outputs.begin(),
                    other.outputs.end(), [](const OutputError& a, const OutputError& b) {
                      return a.sqnr_db >= b.sqnr_db - kLeastGainDb;
                    });
}

bool HasSmoothing(const Attempt& attempt) {
  return std::any_of(attempt.nodes.begin(), attempt.nodes.end(),
                     [](const auto& entry) { return !entry.second.data_scaling.centres.empty(); });
}

/// One range for each tensor is never the better choice for a model that is mostly by rows.
bool IsMostlyByRows(const Attempt& attempt) {
  int balance = 0;
  for (const Node& node : attempt.draft.model.graph().nodes) {
    if (AttrOf<FWeights>(node) == nullptr) continue;
    balance += attempt.nodes.at(node.name).scheme == Scheme::kPerRow ? 1 : -1;
  }
  return balance > 0;
}

/// The techniques go by estimates. So the model is also built without some, and the closer one is
/// kept.
Attempt WithoutHarmfulTechniques(const Preparation& prepared, const Job& job, const Checker& check,
                                 Attempt best) {
  const auto rival_with = [&](const QuantizeOptions& options, const Recipe* draft) {
    const Job other(prepared.blank, options, prepared.exclusions, job.samples);
    other.rounded_weights = job.rounded_weights;
    Attempt rival(other, draft != nullptr
                             ? *draft
                             : RunSteps(other, prepared.blank, Stage::kDraft, Stage::kDraft));
    rival.check = check(rival.model);
    if (draft != nullptr) rival.repair = best.repair;
    if (IsClearlyCloser(*rival.check, *best.check)) best = std::move(rival);
  };
  if (HasSmoothing(best) && WorstSqnr(*best.check) < tuning::kSqnrToDoubtSmoothingDb) {
    QuantizeOptions unsmoothed = job.options;
    unsmoothed.disable.emplace_back("smoothquant");
    rival_with(unsmoothed, &best.draft);
  }
  // Only samples that are new and varied can show which ranges are better.
  if (prepared.samples.are_held_out() && 2 * best.check->samples >= kEnoughSamples &&
      !job.ranges.is_narrow() && !IsMostlyByRows(best)) {
    QuantizeOptions naive = job.options;
    naive.method = CalibrationMethod::kNaive;
    naive.enable.clear();
    rival_with(naive, nullptr);
  }
  return best;
}

/// An edit may have a tensor rounded that is not so far. The statistics tell nothing of one that
/// equalization has scaled.
void AddSpareRanges(const Job& job, Recipe& recipe) {
  const Graph& graph = recipe.model.graph();
  for (int id = 0; id < graph.size() && job.ranges.calibrates(); ++id) {
    if (recipe.model.metadata().equalized_nodes.count(graph.nodes[id].name) > 0) continue;
    for (int index = 0; index < graph.nodes[id].num_outputs; ++index) {
      const std::string name = graph.TensorName({id, index});
      const auto seen = job.statistics.tensors.find(name);
      if (seen == job.statistics.tensors.end() || recipe.ranges.count(name) > 0) continue;
      if (seen->second.finite_count() > 0) SetRange(recipe.ranges, name, seen->second.extremes());
    }
  }
}

Attempt BestAttempt(const Model& model, const Preparation& prepared, const Job& job) {
  const QuantizeOptions& options = job.options;
  const auto check = [&](const Model& quantized) {
    return JudgeTally(MeasureOutputs(model, quantized, *OpenData(prepared.samples.batches()),
                                     {options.threads, nullptr, false, options.kinds}));
  };
  Attempt best(job, RunSteps(job, prepared.blank, Stage::kDraft, Stage::kRepair));
  if (job.samples.empty()) return best;
  if (options.goal) return PursueGoal(*options.goal, job, std::move(best), check);
  best.check = check(best.model);
  if (!job.techniques.repair) return best;
  best = WidenUntilSound(job, std::move(best), check);
  // The other remedies are for the rounding of data, which is small beside that of 4-bit weights.
  if (IsMostlyInGroups(best.draft)) return best;
  return WithoutHarmfulTechniques(prepared, job, check,
                                  RepairUntilSound(job, std::move(best), check));
}

}  // namespace

Recipe ChooseRecipe(const Model& model, DataSource* calibration, const QuantizeOptions& options) {
  if (options.goal) RequireEnough(options, calibration);
  const ThreadScope scope(ResolveThreadCount(options.threads));
  const Preparation prepared(model, calibration, options);
  const Job job(prepared.blank, options, prepared.exclusions, prepared.samples.calibrated());
  const Attempt best = BestAttempt(model, prepared, job);
  Recipe recipe =
      FinishRecipe(Job(prepared.blank, best.options, prepared.exclusions, job.samples), best.draft);
  AddSpareRanges(job, recipe);
  return recipe;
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

  QuantizeResult result{best.model, best.check, best.draft.warnings};
  result.left_in_float = LeftInFloat(job.graph, best);
  result.check_samples = prepared.samples.batches();
  result.check_is_held_out = prepared.samples.are_held_out();
  result.ranges = best.ranges;
  result.goal = best.goal;
  result.repair = best.repair;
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
