#include "quantize/repair/remedies.h"

#include <algorithm>
#include <cmath>
#include <queue>
#include <tuple>

#include "core/threads.h"
#include "graph/exactness.h"
#include "graph/recurrent_layers.h"
#include "quantize/ranges/clip_range.h"
#include "quantize/recipe/edit.h"
#include "quantize/steps.h"
#include "quantize/tuning.h"
#include "requant/interrupt.h"

namespace requant {
namespace {

double Decibels(double ratio) { return 10 * std::log10(ratio); }

bool IsLayer(const Node& node) { return AttrOf<FWeights>(node) != nullptr; }

/// Whether a quantized node rounds more than the tensors that RoundingsOf lists, and is no layer.
bool RoundsByItself(const Graph& graph, const Node& node, Scheme scheme) {
  if (scheme == Scheme::kFloat || IsLayer(node)) return false;
  return scheme != Scheme::kPerTensor ||
         (ReadsIndices(node, 0) && graph.producer(node.inputs.back()).is_constant());
}

bool IsDisabled(const Job& job, const char* technique) {
  return std::count(job.options.disable.begin(), job.options.disable.end(), technique) > 0;
}

/// The cheapest scheme with this precision. Only kFloat gives float.
std::optional<Scheme> SchemeFor(const Job& job, int layer, Precision precision) {
  if (precision == Precision::kFloat) return Scheme::kFloat;
  if (precision == Precision::kRows && job.target.has_row_ranges &&
      !IsDisabled(job, "row-ranges") && job.QuantizedForm(layer, Scheme::kPerRow) != nullptr) {
    return Scheme::kPerRow;
  }
  // An int16 range comes from calibration, and so cannot hold what that has not shown.
  if (job.target.has_int16 && !IsDisabled(job, "int16") &&
      job.zero_reach[layer] != ZeroReach::kDirect &&
      job.QuantizedForm(layer, Scheme::kInt16) != nullptr) {
    return Scheme::kInt16;
  }
  return std::nullopt;
}

int Fineness(Scheme scheme) {
  if (scheme == Scheme::kPerTensor) return 0;
  if (scheme == Scheme::kPerRow) return 1;
  return scheme == Scheme::kInt16 ? 2 : 3;
}

double GainForTime(const Prediction& before, const Prediction& after) {
  const double penalty =
      (before.integer_layers - after.integer_layers) * tuning::kPriceOfFloatLayer;
  return (before.noise - after.noise) / (std::max(after.time / before.time - 1, 1e-3) + penalty);
}

}  // namespace

Recipe RepairCheaply(const Job& job, Recipe recipe) {
  if (job.samples.empty()) return recipe;
  return Remedies(job, recipe).WithCheapOnes(tuning::kMeasuringWork);
}

Remedies::Remedies(const Job& job, const Recipe& draft, std::function<bool()> is_out_of_time)
    : job_(job),
      draft_(draft),
      settled_(Settle(job, draft)),
      is_out_of_time_(std::move(is_out_of_time)) {}

Sensitivity& Remedies::Probe() {
  if (!sensitivity_) {
    const Recipe equalized = RunSteps(job_, settled_, Stage::kEqualize, Stage::kEqualize);
    sensitivity_.emplace(equalized.model.graph(), job_.samples,
                         ResolveThreadCount(job_.options.threads));
    work_ = sensitivity_->work();
  }
  return *sensitivity_;
}

Remedies::Roundings Remedies::RoundingsOf(const Recipe& settled) const {
  const Graph& graph = job_.graph;
  const Schemes schemes(job_, settled);
  Roundings roundings;
  const auto add = [&](Edge tensor, Scheme scheme) {
    const std::string name = graph.TensorName(tensor);
    if (scheme == Scheme::kPerTensor &&
        (settled.ranges.count(name) == 0 || !settled.Of(name).rounds_itself()))
      return;
    Rounding& rounding = roundings.try_emplace(name, Rounding{tensor, scheme}).first->second;
    if (Fineness(scheme) < Fineness(rounding.scheme)) rounding.scheme = scheme;
  };
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (schemes[id] == Scheme::kPerTensor) {
      for (const Edge input : schemes.CodeInputs(id)) add(input, Scheme::kPerTensor);
      if (!schemes.GivesAccumulators(id) || !job_.target.gives_float(node))
        add({id, 0}, Scheme::kPerTensor);
    } else if (schemes.is_quantized(id) && IsLayer(node)) {
      add(node.inputs[0], schemes[id]);
    }
  }
  return roundings;
}

double Remedies::NoiseOf(const std::string& name, const Rounding& rounding) const {
  const auto found = job_.noise.find(name);
  if (found == job_.noise.end()) return 0;
  const RoundingNoise& noise = found->second;
  if (rounding.scheme == Scheme::kInt16) return noise.per_tensor * tuning::kInt16Share;
  return rounding.scheme == Scheme::kPerRow ? noise.per_row : noise.per_tensor;
}

void Remedies::Measure(const Roundings& roundings) {
  for (const auto& [name, rounding] : roundings) {
    if (is_out_of_time_()) return;
    if (job_.noise.count(name) > 0 || rounding.scheme == Scheme::kInt16) continue;
    job_.noise[name] =
        rounding.scheme == Scheme::kPerRow
            ? Probe().OfTensor(name, std::nullopt, DType::kUint8)
            : Probe().OfTensor(name, RangeIn(settled_.ranges, name), settled_.Of(name).dtype);
  }
}

void Remedies::MeasureFor(Precision most) {
  const Roundings roundings = RoundingsOf(settled_);
  Probe().LimitWork(roundings.size(), tuning::kMeasuringWorkInNeed);
  Measure(roundings);
  for (const Node& node : job_.graph.nodes) {
    if (is_out_of_time_()) break;
    const Scheme scheme = settled_.SchemeOf(node.name);
    if (most != Precision::kFloat || scheme == Scheme::kFloat) continue;
    if (IsLayer(node)) own_noise_[node.name] = Probe().OfWeights(node.name) * tuning::kGptqShare;
    if (RoundsByItself(job_.graph, node, scheme))
      own_noise_[node.name] = Probe().OfNode(node.name, scheme);
  }
  // It holds two copies of the weights, and models are built next.
  sensitivity_.reset();
}

Recipe Remedies::WithClippedRanges(Recipe draft) {
  std::vector<std::pair<double, std::string>> noisiest;
  double total = 0;
  for (const auto& [name, noise] : job_.noise) {
    total += noise.per_tensor;
    if (job_.ranges.MayClip(name)) noisiest.emplace_back(noise.per_tensor, name);
  }
  std::sort(noisiest.rbegin(), noisiest.rend());
  size_t trials = 0;
  for (const auto& entry : noisiest) {
    const std::string& name = entry.second;
    if (entry.first <= total * tuning::kLeastShareToClip || trials >= tuning::kMostClippingTrials)
      break;
    const NoisyRange best = Clip({*RangeIn(settled_.ranges, name), entry.first}, [&](Range range) {
      ++trials;
      return Probe().OfTensor(name, range, settled_.Of(name).dtype).per_tensor;
    });
    total += best.noise - entry.first;
    job_.noise[name].per_tensor = best.noise;
    SetRange(draft.ranges, name, best.range);
  }
  return draft;
}

bool Remedies::Apply(const Remedy& remedy, Recipe& draft) const {
  const Graph& graph = job_.graph;
  bool has_changed = false;
  const auto raise = [&](const Node& node, Scheme scheme) {
    if (scheme == Scheme::kFloat && remedy.precision != Precision::kFloat && DependsOnCpu(node))
      return;
    // Any other scheme would take its 4 bits, which is for weight_bits.h to decide.
    if (draft.HasGroups(node.name) && draft.nodes.at(node.name).weight_bits == 4) return;
    // The draft may not say yet that a node takes ranges by row, or stays in float.
    const int now =
        std::max(Fineness(draft.SchemeOf(node.name)), Fineness(settled_.SchemeOf(node.name)));
    if (Fineness(scheme) <= now) return;
    draft.nodes[node.name] = {scheme, scheme == Scheme::kFloat
                                          ? "rounding did too much damage"
                                          : "a coarser scheme did too much damage"};
    has_changed = true;
  };
  if (remedy.is_for_writer) {
    raise(graph.producer(remedy.tensor), Scheme::kFloat);
    return has_changed;
  }
  for (const int id : job_.readers.of(remedy.tensor)) {
    const Node& node = graph.nodes[id];
    if (IsLayer(node)) {
      if (const auto scheme = SchemeFor(job_, id, remedy.precision)) raise(node, *scheme);
    } else if (settled_.SchemeOf(node.name) == Scheme::kPerTensor ||
               remedy.precision == Precision::kFloat) {
      raise(node, Scheme::kFloat);
    }
  }
  // Its writer would round it all the same, unless it can give floats.
  const Node& writer = graph.producer(remedy.tensor);
  const bool rounds =
      IsLayer(writer) ? remedy.precision == Precision::kFloat && !job_.target.gives_float(writer)
                      : job_.options.mode == QuantizeMode::kFull;
  if (rounds && settled_.SchemeOf(writer.name) == Scheme::kPerTensor) raise(writer, Scheme::kFloat);
  return has_changed;
}

Recipe Remedies::With(const std::vector<Remedy>& remedies, Recipe draft) const {
  for (const Remedy& remedy : remedies) Apply(remedy, draft);
  return draft;
}

Prediction Remedies::Predict(const Recipe& draft) const {
  const Recipe settled = Settle(job_, draft);
  const Schemes schemes(job_, settled);
  Prediction prediction{0, EstimateTime(job_, schemes, work_)};
  for (const auto& [name, rounding] : RoundingsOf(settled))
    prediction.noise += NoiseOf(name, rounding);
  for (int id = 0; id < job_.graph.size(); ++id) {
    const Node& node = job_.graph.nodes[id];
    if (!schemes.is_quantized(id)) continue;
    if (DependsOnCpu(node)) ++prediction.exact_products;
    if (HasWeights(node)) ++prediction.integer_layers;
    if (const auto noise = own_noise_.find(node.name); noise != own_noise_.end())
      prediction.noise += noise->second;
  }
  return prediction;
}

/// Greedy. A remedy's worth is only worked out again when it comes first by its last one.
std::vector<Remedy> Remedies::Search(Recipe draft, Precision most, size_t most_tensors,
                                     const Judge& judge) const {
  std::vector<std::pair<double, Edge>> noisiest;
  for (const auto& [name, rounding] : RoundingsOf(Settle(job_, draft))) {
    noisiest.emplace_back(-NoiseOf(name, rounding), rounding.tensor);
  }
  std::sort(noisiest.begin(), noisiest.end());
  noisiest.resize(std::min(most_tensors, noisiest.size()));
  // Of two that are worth the same, the cheaper precision comes first.
  std::priority_queue<std::tuple<double, int, Edge, bool>> queue;
  for (const auto& entry : noisiest) {
    for (int precision = 0; precision <= static_cast<int>(most); ++precision)
      queue.emplace(HUGE_VAL, -precision, entry.second, false);
  }

  for (int id = 0; id < job_.graph.size() && most == Precision::kFloat; ++id) {
    const Node& node = job_.graph.nodes[id];
    if (RoundsByItself(job_.graph, node, settled_.SchemeOf(node.name))) {
      queue.emplace(HUGE_VAL, -static_cast<int>(most), Edge{id, 0}, true);
    }
  }

  std::vector<Remedy> chosen;
  Prediction now = Predict(draft);
  while (!queue.empty() && !is_out_of_time_()) {
    const auto [last_worth, rank, tensor, is_for_writer] = queue.top();
    InterruptScope::Check();
    queue.pop();
    const Remedy remedy{tensor, static_cast<Precision>(-rank), is_for_writer};
    Recipe more = draft;
    if (!Apply(remedy, more)) continue;
    const Prediction then = Predict(more);
    // A product goes to float with its neighbours, which only the last resort may cause.
    if (remedy.precision != Precision::kFloat && then.exact_products < now.exact_products) continue;
    const double worth = GainForTime(now, then);
    if (!queue.empty() && worth < last_worth && worth < std::get<0>(queue.top())) {
      queue.emplace(worth, rank, tensor, is_for_writer);
      continue;
    }
    const std::optional<bool> is_taken = judge(now, then);
    if (!is_taken) break;
    if (!*is_taken || then.integer_layers == 0) continue;
    chosen.push_back(remedy);
    draft = std::move(more);
    now = then;
  }
  return chosen;
}

Recipe Remedies::WithCheapOnes(double work) {
  Roundings roundings = RoundingsOf(settled_);
  for (auto entry = roundings.begin(); entry != roundings.end();) {
    entry = entry->second.scheme == Scheme::kPerTensor ? std::next(entry) : roundings.erase(entry);
  }
  if (roundings.empty() || !Probe().LimitWork(roundings.size() + tuning::kMostClippingTrials, work))
    return draft_;
  Measure(roundings);
  const bool may_clip =
      Probe().batch_count() >= std::min(job_.samples.size(), tuning::kBatchesForClipping);
  const Recipe draft = may_clip ? WithClippedRanges(draft_) : draft_;
  const double most_time = Predict(draft).time * tuning::kMostSlowdown;
  const auto is_cheap = [&](const Prediction& now, const Prediction& then) -> std::optional<bool> {
    if (-Decibels(now.noise) >= tuning::kGoodEnoughDb) return std::nullopt;
    return Decibels(now.noise / then.noise) >= tuning::kLeastGainDb && then.time <= most_time;
  };
  return With(Search(draft, Precision::kInt16, tuning::kMostCheapRemedies, is_cheap), draft);
}

std::vector<Remedy> Remedies::Ladder(const Recipe& draft, Precision most,
                                     const LadderEnd& end) const {
  const auto is_needed = [&](const Prediction& now, const Prediction& then) -> std::optional<bool> {
    if (now.noise <= end.noise) return std::nullopt;
    if (then.time > end.most_time) return false;
    const int more_in_float = now.integer_layers - then.integer_layers;
    if (now.noise <= end.tolerable_noise && more_in_float > 0) {
      return Decibels(now.noise / then.noise) >= more_in_float * tuning::kLeastGainOfFloatLayerDb;
    }
    return then.noise < now.noise || (end.noise < 0 && more_in_float > 0);
  };
  return Search(draft, most, end.noise < 0 ? SIZE_MAX : tuning::kMostRemedies, is_needed);
}

}  // namespace requant
