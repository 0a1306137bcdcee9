#include "quantize/repair/repair.h"

#include <algorithm>
#include <cmath>

#include "quantize/ranges/narrow_range.h"
#include "quantize/recipe/estimate_time.h"
#include "requant/plugin/op_attrs.h"

namespace requant {
namespace {

// The float multiply-adds that measuring may take with a goal: about a minute.
constexpr double kGoalWork = 2e12;
constexpr size_t kMostNarrowingTrials = 48;

double Decibels(double ratio) { return 10 * std::log10(ratio); }

}  // namespace

Repairer::Repairer(const Builder& builder, const std::vector<Batch>& samples, int threads)
    : builder_(builder),
      graph_(builder.graph()),
      samples_(samples),
      threads_(threads),
      first_(builder.Decide({})) {}

Sensitivity& Repairer::Probe() {
  if (!sensitivity_) sensitivity_.emplace(builder_.Rescale(first_).graph, samples_, threads_);
  return *sensitivity_;
}

Repairer::Roundings Repairer::RoundingsOf(const Decisions& decisions) const {
  const NodeChoice& nodes = decisions.nodes;
  Roundings roundings;
  const auto add = [&](Edge tensor) {
    const std::string name = graph_.TensorName(tensor);
    const TensorRecipe choice = decisions.recipe.Of(name);
    if (choice.range && choice.rounds_itself()) roundings[name] = {tensor, false};
  };
  for (int id = 0; id < graph_.size(); ++id) {
    const Node& node = graph_.nodes[id];
    for (const Edge input : QuantizedInputs(graph_, nodes.twins, id)) add(input);
    if (nodes.twins[id] && !GivesSums(*nodes.twins[id])) add({id, 0});
    if (nodes.by_rows[id] && AttrOf<FWeights>(node) != nullptr) {
      roundings.try_emplace(graph_.TensorName(node.inputs[0]), Rounding{node.inputs[0], true});
    }
  }
  return roundings;
}

void Repairer::Measure(const Roundings& roundings) {
  for (const auto& [name, rounding] : roundings) {
    const TensorRecipe choice = first_.recipe.Of(name);
    if (noise_.count(name) > 0) continue;
    noise_[name] =
        Probe().Measure(name, rounding.by_rows ? std::nullopt : choice.range, choice.dtype);
  }
}

std::map<std::string, Range> Repairer::NarrowRanges() {
  constexpr double kLeastShare = 0.02;
  std::vector<std::pair<double, std::string>> noisiest;
  double total = 0;
  for (const auto& [name, noise] : noise_) {
    total += noise;
    if (builder_.ranges().MayNarrow(name)) noisiest.emplace_back(noise, name);
  }
  std::sort(noisiest.rbegin(), noisiest.rend());
  std::map<std::string, Range> ranges;
  size_t trials = 0;
  for (const auto& entry : noisiest) {
    const std::string& name = entry.second;
    if (entry.first <= total * kLeastShare || trials >= kMostNarrowingTrials) break;
    const TensorRecipe choice = first_.recipe.Of(name);
    const NoisyRange best = Narrow({*choice.range, entry.first}, [&](Range range) {
      ++trials;
      return Probe().Measure(name, range, choice.dtype);
    });
    total += best.noise - entry.first;
    noise_[name] = best.noise;
    ranges[name] = best.range;
  }
  return ranges;
}

Repairs Repairer::Spare(Edge tensor, Repairs repairs) const {
  for (int id = 0; id < graph_.size(); ++id) {
    const Node& node = graph_.nodes[id];
    if (!first_.nodes.is_quantized(id) ||
        std::count(node.inputs.begin(), node.inputs.end(), tensor) == 0)
      continue;
    const bool can_take_rows = builder_.target().has_row_ranges &&
                               AttrOf<FByRowsOp>(node) != nullptr &&
                               AttrOf<FWeights>(node) != nullptr && !first_.nodes.by_rows[id];
    if (!can_take_rows || !repairs.by_rows.insert(node.name).second)
      repairs.in_float.insert(node.name);
  }
  return repairs;
}

Repairer::Outcome Repairer::Predict(const Repairs& repairs) const {
  // Of one range's noise, about this much is left with one for each row.
  constexpr double kRowShare = 0.4;
  const Decisions decisions = builder_.Decide(repairs);
  Outcome outcome{0, EstimateTime(graph_, decisions.nodes, sensitivity_->work())};
  for (const auto& [name, rounding] : RoundingsOf(decisions)) {
    const auto noise = noise_.find(name);
    const bool is_finer = rounding.by_rows && first_.recipe.Of(name).range;
    if (noise != noise_.end()) outcome.noise += noise->second * (is_finer ? kRowShare : 1);
  }
  for (int id = 0; id < graph_.size(); ++id) {
    if (decisions.nodes.is_quantized(id) && AttrOf<FWeights>(graph_.nodes[id]) != nullptr)
      ++outcome.int8_layers;
  }
  return outcome;
}

std::vector<Edge> Repairer::Rank(const Repairs& repairs, size_t most) const {
  std::vector<std::pair<double, Edge>> ranking;
  for (const auto& [name, rounding] : RoundingsOf(builder_.Decide(repairs))) {
    const auto noise = noise_.find(name);
    ranking.emplace_back(noise != noise_.end() ? -noise->second : 0, rounding.tensor);
  }
  std::sort(ranking.begin(), ranking.end());
  ranking.resize(std::min(most, ranking.size()));
  const Outcome before = Predict(repairs);
  for (auto& [key, tensor] : ranking) {
    const Outcome after = Predict(Spare(tensor, repairs));
    key = (after.noise - before.noise) / std::max(after.time - before.time, before.time / 1000);
  }
  std::sort(ranking.begin(), ranking.end());
  std::vector<Edge> tensors;
  tensors.reserve(ranking.size());
  for (const auto& entry : ranking) tensors.push_back(entry.second);
  return tensors;
}

Repairs Repairer::Cheap(double work) {
  constexpr double kMostSlowdown = 1.05;
  constexpr double kLeastGainDb = 0.2;
  constexpr double kGoodEnoughDb = 40;
  // A float layer is slow, and its last bits depend on the CPU. So only a wreck gets one.
  constexpr double kWreckDb = 10;
  constexpr double kLeastGainOfLayerDb = 3;
  constexpr size_t kMostTensors = 32;

  Roundings roundings = RoundingsOf(first_);
  for (auto entry = roundings.begin(); entry != roundings.end();) {
    entry = entry->second.by_rows ? roundings.erase(entry) : std::next(entry);
  }
  if (roundings.empty() || !Probe().LimitWork(roundings.size() + kMostNarrowingTrials, work))
    return {};
  Measure(roundings);
  Repairs repairs;
  // A few batches out of many lack the peaks that the ranges are there for, and would cut them off.
  constexpr size_t kEnoughBatches = 16;
  if (Probe().batch_count() >= std::min(samples_.size(), kEnoughBatches)) {
    repairs.narrowed = NarrowRanges();
  }
  Outcome now = Predict(repairs);
  const double most_time = now.time * kMostSlowdown;
  for (const Edge tensor : Rank(repairs, kMostTensors)) {
    if (-Decibels(now.noise) >= kGoodEnoughDb) break;
    const Repairs more = Spare(tensor, repairs);
    const Outcome then = Predict(more);
    const double gain = Decibels(now.noise / then.noise);
    const bool is_allowed =
        then.int8_layers == now.int8_layers ||
        (then.int8_layers > 0 && -Decibels(now.noise) < kWreckDb && gain >= kLeastGainOfLayerDb);
    if (is_allowed && gain >= kLeastGainDb && then.time <= most_time) {
      repairs = more;
      now = then;
    }
  }
  return repairs;
}

std::vector<Repairs> Repairer::Ladder(const Repairs& start) {
  const Roundings roundings = RoundingsOf(first_);
  Probe().LimitWork(roundings.size(), kGoalWork);
  Measure(roundings);
  std::vector<Repairs> ladder{start};
  // Again, for a layer that has only just got ranges by row may go on to float.
  for (size_t steps = 0; steps < ladder.size();) {
    steps = ladder.size();
    for (const Edge tensor : Rank(ladder.back(), SIZE_MAX)) {
      Repairs more = Spare(tensor, ladder.back());
      const bool is_new =
          more.by_rows != ladder.back().by_rows || more.in_float != ladder.back().in_float;
      if (is_new && Predict(more).int8_layers > 0) ladder.push_back(std::move(more));
    }
  }
  return ladder;
}

}  // namespace requant
