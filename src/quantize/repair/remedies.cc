#include "quantize/repair/remedies.h"

#include <algorithm>
#include <cmath>

#include "core/threads.h"
#include "quantize/ranges/clip_range.h"
#include "quantize/recipe/choose_rows.h"
#include "quantize/recipe/edit.h"
#include "quantize/recipe/estimate_time.h"
#include "quantize/steps.h"
#include "quantize/tuning.h"

namespace requant {
namespace {

double Decibels(double ratio) { return 10 * std::log10(ratio); }

bool HaveSameSchemes(const Recipe& a, const Recipe& b) {
  return std::all_of(a.nodes.begin(), a.nodes.end(), [&](const auto& entry) {
    return entry.second.scheme == b.SchemeOf(entry.first);
  });
}

}  // namespace

Recipe RepairCheaply(const Job& job, Recipe recipe) {
  if (job.samples.empty()) return recipe;
  return Remedies(job, recipe).WithCheapOnes(tuning::kMeasuringWork);
}

Remedies::Remedies(const Job& job, const Recipe& draft)
    : job_(job), draft_(draft), settled_(Settle(job, draft)), schemes_(job, settled_) {}

Sensitivity& Remedies::Probe() {
  if (!sensitivity_) {
    const Recipe equalized = RunSteps(job_, settled_, Stage::kEqualize, Stage::kEqualize);
    sensitivity_.emplace(equalized.model.graph(), job_.samples,
                         ResolveThreadCount(job_.options.threads));
  }
  return *sensitivity_;
}

Remedies::Roundings Remedies::RoundingsOf(const Recipe& settled) const {
  const Graph& graph = job_.graph;
  const Schemes schemes(job_, settled);
  Roundings roundings;
  const auto add = [&](Edge tensor) {
    const std::string name = graph.TensorName(tensor);
    if (settled.ranges.count(name) > 0 && settled.Of(name).rounds_itself()) {
      roundings[name] = {tensor, false};
    }
  };
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    for (const Edge input : schemes.CodeInputs(id)) add(input);
    if (schemes[id] == Scheme::kPerTensor && !schemes.GivesAccumulators(id)) add({id, 0});
    if (schemes[id] == Scheme::kPerRow && AttrOf<FWeights>(node) != nullptr) {
      roundings.try_emplace(graph.TensorName(node.inputs[0]), Rounding{node.inputs[0], true});
    }
  }
  return roundings;
}

void Remedies::Measure(const Roundings& roundings) {
  for (const auto& [name, rounding] : roundings) {
    if (job_.noise.count(name) > 0) continue;
    const auto range = rounding.by_rows ? std::nullopt : RangeIn(settled_.ranges, name);
    job_.noise[name] = {Probe().Measure(name, range, settled_.Of(name).dtype), rounding.by_rows};
  }
}

Recipe Remedies::WithClippedRanges(Recipe draft) {
  std::vector<std::pair<double, std::string>> noisiest;
  double total = 0;
  for (const auto& [name, noise] : job_.noise) {
    total += noise.energy;
    if (job_.ranges.MayClip(name)) noisiest.emplace_back(noise.energy, name);
  }
  std::sort(noisiest.rbegin(), noisiest.rend());
  size_t trials = 0;
  for (const auto& entry : noisiest) {
    const std::string& name = entry.second;
    if (entry.first <= total * tuning::kLeastShareToClip || trials >= tuning::kMostClippingTrials)
      break;
    const NoisyRange best = Clip({*RangeIn(settled_.ranges, name), entry.first}, [&](Range range) {
      ++trials;
      return Probe().Measure(name, range, settled_.Of(name).dtype);
    });
    total += best.noise - entry.first;
    job_.noise[name].energy = best.noise;
    SetRange(draft.ranges, name, best.range);
  }
  return draft;
}

Recipe Remedies::WithMorePrecision(Edge tensor, Recipe draft) const {
  for (int id = 0; id < job_.graph.size(); ++id) {
    const Node& node = job_.graph.nodes[id];
    if (!schemes_.is_quantized(id) ||
        std::count(node.inputs.begin(), node.inputs.end(), tensor) == 0) {
      continue;
    }
    if (AttrOf<FWeights>(node) != nullptr && CanTakeRowRanges(job_, schemes_, id) &&
        draft.SchemeOf(node.name) == Scheme::kPerTensor) {
      draft.nodes[node.name] = {Scheme::kPerRow, "one range did too much damage"};
    } else {
      KeepInFloat(draft, node, "rounding its data did too much damage");
    }
  }
  return draft;
}

Remedies::Prediction Remedies::Predict(const Recipe& draft) const {
  const Recipe settled = Settle(job_, draft);
  const Schemes schemes(job_, settled);
  Prediction prediction{0, EstimateTime(job_.graph, schemes, sensitivity_->work())};
  for (const auto& [name, rounding] : RoundingsOf(settled)) {
    const auto noise = job_.noise.find(name);
    if (noise == job_.noise.end()) continue;
    const bool is_finer = rounding.by_rows && !noise->second.by_rows;
    prediction.noise += noise->second.energy * (is_finer ? tuning::kRowShare : 1);
  }
  for (int id = 0; id < job_.graph.size(); ++id) {
    if (schemes.is_quantized(id) && AttrOf<FWeights>(job_.graph.nodes[id]) != nullptr)
      ++prediction.int8_layers;
  }
  return prediction;
}

std::vector<Edge> Remedies::Rank(const Recipe& draft, size_t most) const {
  std::vector<std::pair<double, Edge>> ranking;
  for (const auto& [name, rounding] : RoundingsOf(Settle(job_, draft))) {
    const auto noise = job_.noise.find(name);
    ranking.emplace_back(noise != job_.noise.end() ? -noise->second.energy : 0, rounding.tensor);
  }
  std::sort(ranking.begin(), ranking.end());
  ranking.resize(std::min(most, ranking.size()));
  const Prediction before = Predict(draft);
  for (auto& [key, tensor] : ranking) {
    const Prediction after = Predict(WithMorePrecision(tensor, draft));
    key = (after.noise - before.noise) / std::max(after.time - before.time, before.time / 1000);
  }
  std::sort(ranking.begin(), ranking.end());
  std::vector<Edge> tensors;
  tensors.reserve(ranking.size());
  for (const auto& entry : ranking) tensors.push_back(entry.second);
  return tensors;
}

Recipe Remedies::WithCheapOnes(double work) {
  Recipe draft = draft_;
  Roundings roundings = RoundingsOf(settled_);
  for (auto entry = roundings.begin(); entry != roundings.end();) {
    entry = entry->second.by_rows ? roundings.erase(entry) : std::next(entry);
  }
  if (roundings.empty() || !Probe().LimitWork(roundings.size() + tuning::kMostClippingTrials, work))
    return draft;
  Measure(roundings);
  if (Probe().batch_count() >= std::min(job_.samples.size(), tuning::kBatchesForClipping)) {
    draft = WithClippedRanges(std::move(draft));
  }
  Prediction now = Predict(draft);
  const double most_time = now.time * tuning::kMostSlowdown;
  for (const Edge tensor : Rank(draft, tuning::kMostRemedies)) {
    if (-Decibels(now.noise) >= tuning::kGoodEnoughDb) break;
    Recipe more = WithMorePrecision(tensor, draft);
    const Prediction then = Predict(more);
    const double gain = Decibels(now.noise / then.noise);
    const bool is_allowed =
        then.int8_layers == now.int8_layers ||
        (then.int8_layers > 0 && -Decibels(now.noise) < tuning::kSqnrForFloatLayersDb &&
         gain >= tuning::kLeastGainOfFloatLayerDb);
    if (is_allowed && gain >= tuning::kLeastGainDb && then.time <= most_time) {
      draft = std::move(more);
      now = then;
    }
  }
  return draft;
}

std::vector<Recipe> Remedies::Ladder() {
  const Roundings roundings = RoundingsOf(settled_);
  Probe().LimitWork(roundings.size(), tuning::kMeasuringWorkForGoal);
  Measure(roundings);
  std::vector<Recipe> ladder{draft_};
  // Again, for a layer that has only just got ranges by row may go on to float.
  for (size_t steps = 0; steps < ladder.size();) {
    steps = ladder.size();
    for (const Edge tensor : Rank(ladder.back(), SIZE_MAX)) {
      Recipe more = WithMorePrecision(tensor, ladder.back());
      if (!HaveSameSchemes(more, ladder.back()) && Predict(more).int8_layers > 0) {
        ladder.push_back(std::move(more));
      }
    }
  }
  return ladder;
}

}  // namespace requant
