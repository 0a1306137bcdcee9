#include "check/compare/measure.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "check/compare/decisions.h"
#include "check/compare/padding.h"
#include "check/compare/selections.h"
#include "check/compare/sound.h"
#include "core/threads.h"
#include "data/batch_axes.h"
#include "data/batches.h"
#include "data/decoder_feeds.h"
#include "graph/inference/inference.h"
#include "graph_pass/passes.h"
#include "operator/quantization/grouped.h"
#include "requant/session.h"

namespace requant {
namespace {

/// Both graphs, cut ahead of their selections. Another tool's int8 file may have been cut at other
/// places, of which only those that both have are kept.
std::pair<Graph, Graph> MeasurableForms(const Graph& reference, const Graph& model,
                                        const Decisions& decisions = {}) {
  Graph first = decisions.Measurable(reference);
  Graph second = decisions.Measurable(model);
  if (first.outputs.size() != second.outputs.size()) {
    const std::vector<Output> ours = std::exchange(first.outputs, {});
    const std::vector<Output> theirs = std::exchange(second.outputs, {});
    for (const Output& output : ours) {
      const auto match = std::find_if(theirs.begin(), theirs.end(), [&](const Output& other) {
        return other.name == output.name;
      });
      if (match == theirs.end()) continue;
      first.outputs.push_back(output);
      second.outputs.push_back(*match);
    }
    if (first.outputs.empty()) return {decisions.Forced(reference), decisions.Forced(model)};
  }
  return {std::move(first), std::move(second)};
}

/// The output that labels are for: the first of class scores, or else the first of their shape
/// whose kind the user has not stated.
int LabelledOutput(const std::vector<OutputRole>& roles, const std::vector<NamedTensor>& values) {
  const auto count = static_cast<int>(roles.size());
  for (int index = 0; index < count; ++index) {
    if (roles[index].kind == OutputKind::kClasses) return index;
  }
  for (int index = 0; index < count; ++index) {
    if (!roles[index].is_stated && HasScoresBySample(values[index].tensor.shape())) return index;
  }
  return -1;
}

class OutputMeter {
 public:
  OutputMeter(const Graph& reference, const CompareOptions& options, Decisions decisions = {})
      : reference_(SpellOut(reference)),
        numbered_(reference),
        parts_(AddPartNumbers(numbered_)),
        padding_finder_(reference_, ResolveThreadCount(options.threads)),
        batch_axes_(BatchAxes(Model(reference))),
        stated_(options.kinds),
        decisions_(std::move(decisions)) {}

  /// Its first outputs are those of the reference.
  const Graph& graph_to_run() const { return numbered_; }
  /// Starts anew.
  Tally TakeTally() { return std::exchange(tally_, {}); }

  void Add(const Batch& batch, const std::vector<NamedTensor>& expected,
           const std::vector<NamedTensor>& actual) {
    const int64_t slots = ExtentOfBatch(batch.feed, batch_axes_);
    const int64_t samples = batch.samples.value_or(slots);
    if (tally_.outputs.empty()) Start(batch, expected, slots);
    tally_.samples += static_cast<double>(samples);
    AddLikeness(batch.feed);
    const Padding padding = padding_finder_.Find(batch.feed);
    for (size_t index = 0; index < parts_.size(); ++index) {
      const std::string& name = expected[index].name;
      const Shape& shape = expected[index].tensor.shape();
      const bool is_alike = actual[index].tensor.shape() == shape;
      if (!is_alike && !ShapeDependsOnData(index, batch.feed)) {
        Fail(ErrorKind::kInvalidOption,
             "the output '{}' is {} in one model and {} in the other. Compare a model with its own "
             "quantized form",
             name, shape, actual[index].tensor.shape());
      }
      // Neither padded positions count, nor the copies that fill a batch up.
      const auto real_part = [&](const Tensor& all) {
        if (!is_alike) return all;
        if (padding_finder_.Concerns(reference_.outputs[index].edge.node)) {
          const Tensor plain = all.As(DType::kFloat32).As(Layout::kRowMajor);
          if (const std::optional<Tensor> rest = padding.LeftOutOf(plain)) return *rest;
        }
        const bool is_filled = samples < slots && shape.rank() > 0 && shape[0] == slots;
        return is_filled ? SamplesOf(all, 0, 0, samples) : all;
      };
      const Tensor wanted = real_part(expected[index].tensor);
      const Tensor found = real_part(actual[index].tensor);
      if (is_sound_[index]) {
        tally_.outputs[index].Add(Spectrogram(wanted), Spectrogram(found), {});
        continue;
      }
      const JoinedParts& joined = parts_[index];
      tally_.outputs[index].Add(
          wanted, found,
          joined.are_sigmoids.empty() ? Tensor() : real_part(expected[joined.numbers].tensor));
      if (static_cast<int>(index) == tally_.labelled && !batch.labels.empty() && is_alike &&
          HasScoresBySample(shape)) {
        tally_.accuracy.Add(batch.labels, {name, wanted}, found);
      }
    }
  }

 private:
  void Start(const Batch& batch, const std::vector<NamedTensor>& expected, int64_t slots) {
    std::vector<OutputRole> roles = RolesOfOutputs(reference_, expected, slots, stated_);
    tally_.labelled = LabelledOutput(roles, expected);
    if (tally_.labelled >= 0 && !batch.labels.empty()) {
      roles[tally_.labelled].kind = OutputKind::kClasses;
      roles[tally_.labelled].is_presumed = false;
    }
    is_sound_.clear();
    for (size_t index = 0; index < roles.size(); ++index) {
      const OutputRole& role = roles[index];
      is_sound_.push_back(role.kind == OutputKind::kValues && !role.is_stated &&
                          decisions_.IsSound(expected[index]));
      tally_.names.push_back((is_sound_.back() ? "spectrum of " : "") + expected[index].name);
      tally_.outputs.emplace_back(roles[index], parts_[index]);
    }
  }

  /// Other inputs may differ while one does not, so it takes a model with one to tell.
  void AddLikeness(const Feed& feed) {
    if (feed.size() == 1 && batch_axes_.size() == 1)
      tally_.likeness.Add(WithBatchFirst(feed.begin()->second, batch_axes_.begin()->second));
  }

  bool ShapeDependsOnData(size_t output, const Feed& feed) const {
    std::map<std::string, Shape> shapes;
    for (const auto& [name, tensor] : feed) shapes[name] = tensor.shape();
    return !InferShapes(reference_, shapes)[reference_.outputs[output].edge].has_value();
  }

  Graph reference_;
  Graph numbered_;
  std::vector<JoinedParts> parts_;
  PaddingFinder padding_finder_;
  std::map<std::string, int> batch_axes_;
  const OutputKinds& stated_;
  Decisions decisions_;
  std::vector<bool> is_sound_;
  Tally tally_;
};

void RequireSameOutputCount(const Model& reference, const Model& model) {
  if (reference.graph().outputs.size() != model.graph().outputs.size()) {
    Fail(ErrorKind::kInvalidOption,
         "one model has {} output(s) and the other {}. Compare a model with its own quantized form",
         reference.graph().outputs.size(), model.graph().outputs.size());
  }
}

/// The outputs of a run, or else its error.
struct RunOutcome {
  std::vector<NamedTensor> outputs;
  std::optional<std::string> error = {};
};

std::vector<RunOutcome> RunEach(Graph graph, const std::vector<Feed>& feeds, int threads) {
  std::vector<RunOutcome> outcomes;
  std::optional<Session> session;
  for (const Feed& feed : feeds) {
    try {
      if (!session) session.emplace(Model(std::exchange(graph, {})), SessionOptions{threads});
      outcomes.push_back({session->Run(feed)});
    } catch (const Error& error) {
      outcomes.resize(session ? outcomes.size() + 1 : feeds.size(), {{}, error.what()});
      if (!session) break;
    }
  }
  return outcomes;
}

bool HasNan(const NamedTensor& output) {
  const std::vector<float> values = output.tensor.ToVector<float>();
  return std::any_of(values.begin(), values.end(), [](float value) { return std::isnan(value); });
}

Tally MeasureGraphs(const Graph& reference, const Graph& model, const Decisions& decisions,
                    DataSource& data, const CompareOptions& options) {
  const std::pair<Graph, Graph> forms = MeasurableForms(reference, model, decisions);
  OutputMeter meter(forms.first, options, decisions);
  const Session reference_session(Model(meter.graph_to_run()), {options.threads});
  const Session session(Model(forms.second), {options.threads});
  ForEachBatch(data, options.on_progress, [&](Batch batch) {
    batch.feed = decisions.AddTo(std::move(batch.feed));
    const std::vector<NamedTensor> expected = reference_session.Run(batch.feed);
    meter.Add(batch, expected, session.Run(batch.feed));
  });
  Tally tally = meter.TakeTally();
  tally.weight_bits = LeastWeightBits(model);
  const std::vector<Output>& measured = forms.first.outputs;
  for (const std::string& name : OutputsOfLayersPastSelection(decisions.Forced(reference))) {
    const auto is_it = [&](const Output& output) { return output.name == name; };
    if (std::none_of(measured.begin(), measured.end(), is_it)) tally.names.push_back(name);
  }
  return tally;
}

}  // namespace

Graph WithoutCacheOutputs(const Graph& graph, const OutputKinds& stated) {
  const std::set<std::string> cache = CacheOutputs(Model(graph));
  std::vector<Output> outputs;
  for (const Output& output : graph.outputs) {
    if (cache.count(output.name) == 0 || stated.count(output.name) > 0) outputs.push_back(output);
  }
  if (outputs.empty() || outputs.size() == graph.outputs.size()) return graph;
  GraphBuilder builder;
  for (const Node& node : graph.nodes) builder.Add(node);
  return std::move(builder).Finish(outputs);
}

std::vector<FeedTally> MeasureEach(const Model& reference, Model model,
                                   const std::vector<Feed>& feeds, int threads) {
  RequireSameOutputCount(reference, model);
  std::pair<Graph, Graph> forms = MeasurableForms(reference.graph(), model.graph());
  model = reference;  // So that its weights are freed as they are packed.
  const std::vector<RunOutcome> actual = RunEach(std::move(forms.second), feeds, threads);
  const CompareOptions options{threads, nullptr};
  OutputMeter meter(forms.first, options);
  const std::vector<RunOutcome> expected = RunEach(meter.graph_to_run(), feeds, threads);
  std::vector<FeedTally> results(feeds.size());
  for (size_t index = 0; index < feeds.size(); ++index) {
    const auto& [outputs, refusal] = expected[index];
    if (refusal) {
      results[index].refusal = "the model fails: " + *refusal;
    } else if (std::any_of(outputs.begin(), outputs.end(), HasNan)) {
      results[index].refusal = "the model gives NaN";
    } else if (const std::optional<std::string>& error = actual[index].error) {
      Fail("{}", *error);
    } else {
      meter.Add({feeds[index], {}, ""}, outputs, actual[index].outputs);
      results[index].tally = meter.TakeTally();
    }
  }
  return results;
}

Tally MeasureOutputs(const Model& reference, const Model& model, DataSource& data,
                     const CompareOptions& options) {
  RequireSameOutputCount(reference, model);
  RequireOutputs(reference.graph(), options.kinds);
  Graph first = WithoutCacheOutputs(reference.graph(), options.kinds);
  Graph second = WithoutCacheOutputs(model.graph(), options.kinds);
  // Another tool's file may have other names for them.
  if (first.outputs.size() != second.outputs.size()) {
    first = reference.graph();
    second = model.graph();
  }
  Decisions decisions(first, ResolveThreadCount(options.threads));
  if (!decisions.AreThoseOf(second)) decisions = {};
  return MeasureGraphs(first, second, decisions, data, options);
}

Tally MeasureCopy(const Model& reference, const Model& model, DataSource& data, int threads) {
  RequireSameOutputCount(reference, model);
  return MeasureGraphs(reference.graph(), model.graph(), {}, data, {threads, nullptr});
}

}  // namespace requant
