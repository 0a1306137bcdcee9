// Saving: writes a model, and holds the file against it.

#include <algorithm>
#include <cmath>
#include <utility>

#include "check/compare/measure.h"
#include "check/read_back/samples.h"
#include "check/verdict/verdict.h"
#include "data/batches.h"
#include "data/sample_store.h"
#include "format/file/text.h"
#include "graph/recurrent_layers.h"
#include "interop/model_file.h"
#include "requant/convert.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

/// Where a model that has just been quantized comes from, and how far it is from there.
struct FloatSource {
  const Model& model;
  const std::optional<Comparison>& check;
};

class ReadBack {
 public:
  ReadBack(const Model& model, const std::string& path, int threads, const FloatSource* source)
      : model_(model),
        path_(path),
        threads_(threads),
        source_(source),
        has_codes_(std::any_of(model.graph().nodes.begin(), model.graph().nodes.end(),
                               ComputesInIntegers)) {}

  /// Without data, it tries a random sample.
  SavedModel WriteAndCheck(DataSource* data) && {
    saved_.files = WriteModelFiles(model_, path_);
    try {
      data != nullptr ? CheckOnData(*data) : CheckOnRandomSample();
    } catch (const Error& error) {
      Fail(error.kind(), "{} was written, but failed its check, so do not rely on it: {}", path_,
           error.what());
    }
    return std::move(saved_);
  }

 private:
  void CheckOnData(DataSource& data) {
    FittedBatches batches(data, model_);
    FirstSamples first(batches);
    Model written = Load(path_);
    const Tally tally = MeasureCopy(model_, written, first, threads_);
    const Feed& sample = first.kept().batches().front().feed;
    if (const auto difference = FindDifference(tally, sample)) Fail("{}", *difference);
    saved_.check = JudgeTally(tally);
    saved_.sizes = 1;
    std::vector<Feed> others = AtSeveralSizes(model_, sample);
    others.erase(others.begin());
    if (!others.empty()) CheckOnEach(std::move(written), others, /*are_random=*/false);
  }

  void CheckOnRandomSample() {
    constexpr double kMostElements = 1 << 26;
    Model written = Load(path_);
    const std::optional<std::vector<TensorInfo>> inputs = SampleInputs(model_);
    double elements = 0;
    for (const TensorInfo& input : inputs.value_or(std::vector<TensorInfo>())) {
      double count = 1;
      for (const int64_t extent : input.shape.value_or(Shape()))
        count *= static_cast<double>(extent);
      elements += count;
    }
    if (!inputs) {
      saved_.why_not_run = "the shapes of the model's inputs are unknown";
    } else if (elements > kMostElements) {
      saved_.why_not_run = "the model's inputs are too large for a random sample";
    } else {
      CheckOnEach(std::move(written), AtSeveralSizes(model_, RandomFeed(*inputs)),
                  /*are_random=*/true);
    }
  }

  void CheckOnEach(Model written, const std::vector<Feed>& feeds, bool are_random) {
    const std::vector<FeedTally> results = MeasureEach(model_, std::move(written), feeds, threads_);
    for (size_t index = 0; index < feeds.size(); ++index) {
      const std::optional<Tally>& tally = results[index].tally;
      if (!tally) continue;
      std::optional<std::string> difference = FindDifference(*tally, feeds[index]);
      if (difference && are_random)
        difference = FindDifference(WithMoreSamples(*tally, feeds[index]), feeds[index]);
      if (difference) Fail("for a sample of {}, {}", SizesOf(feeds[index]), *difference);
      if (saved_.sizes++ == 0) saved_.check = JudgeTally(*tally);
    }
    if (saved_.sizes == 0) saved_.why_not_run = "for a random sample, " + results[0].refusal;
  }

  /// On one sample, an output of few values may be near zero, where any rounding looks large.
  Tally WithMoreSamples(Tally tally, const Feed& like) const {
    std::vector<TensorInfo> inputs;
    inputs.reserve(like.size());
    for (const auto& [name, tensor] : like)
      inputs.push_back({name, tensor.dtype(), tensor.shape()});
    std::vector<Feed> feeds;
    for (unsigned seed = 2; seed <= kEnoughSamples; ++seed)
      feeds.push_back(RandomFeed(inputs, seed));
    for (const FeedTally& more : MeasureEach(model_, Load(path_), feeds, threads_)) {
      if (more.tally) tally.Merge(*more.tally);
    }
    return tally;
  }

  /// Floats differ only by their order of summation. Between codes, one that rounds the other way
  /// spreads until the difference is as large as the error of quantizing itself.
  double LeastSqnrDb() const {
    if (source_ == nullptr) return has_codes_ ? 6 : 40;
    // Enough samples tell how large that error is, and so allow a closer look.
    return source_->check && source_->check->samples >= kEnoughSamples ? 30 : 6;
  }

  /// Nothing if rounding explains all that the tally shows.
  std::optional<std::string> FindDifference(const Tally& tally, const Feed& feed) const {
    constexpr double kNegligible = 1e-6;
    // Noise leaves a detector's scores near zero.
    constexpr double kNegligibleInScores = 0.02;
    for (size_t index = 0; index < tally.outputs.size(); ++index) {
      const OutputTally& output = tally.outputs[index];
      const OutputError error = output.Result(tally.names[index]);
      const bool are_rounded_scores = has_codes_ && output.role.is_probability;
      if (error.sqnr_db >= LeastSqnrDb() ||
          error.max_abs_error <= (are_rounded_scores ? kNegligibleInScores : kNegligible) ||
          IsLikeQuantizing(error, feed)) {
        continue;
      }
      return Format("it differs from the model in the output {}: {}", error.name, ToString(error));
    }
    return std::nullopt;
  }

  bool IsLikeQuantizing(const OutputError& error, const Feed& feed) const {
    if (source_ == nullptr) return false;
    const auto explains = [&](const Comparison& own) {
      return std::any_of(own.outputs.begin(), own.outputs.end(), [&](const OutputError& other) {
        return other.name == error.name && !(error.max_abs_error > 4 * other.max_abs_error);
      });
    };
    return (source_->check && explains(*source_->check)) ||
           explains(JudgeTally(
               MeasureCopy(source_->model, model_, *OpenData({{feed, {}, ""}}), threads_)));
  }

  const Model& model_;
  const std::string& path_;
  int threads_;
  const FloatSource* source_;
  bool has_codes_;
  SavedModel saved_;
};

/// `before` is of the same samples, and of the model in memory.
Comparison JudgeFile(Comparison check, const Comparison& before) {
  // Only calibration has seen how alike all of the samples are.
  if (check.verdict == Verdict::kSound && before.verdict == Verdict::kTooFewSamples) {
    check.verdict = Verdict::kTooFewSamples;
    check.doubts = before.doubts;
  }
  // The next try needs the names that the nodes have in the float model.
  if (!check.damage.empty() && !before.nodes_at_fault.empty())
    check.nodes_at_fault = before.nodes_at_fault;
  return check;
}

GoalOutcome OutcomeOfFile(const Goal& goal, int trials, const Model& written,
                          const Comparison& check) {
  GoalOutcome outcome{true, {}, {}, trials};
  if (goal.min_sqnr_db) {
    double worst = HUGE_VAL;
    for (const OutputError& output : check.outputs) {
      if (output.sqnr_db < worst || std::isnan(output.sqnr_db)) worst = output.sqnr_db;
    }
    outcome.sqnr_db = worst;
    outcome.is_met = worst >= *goal.min_sqnr_db;
  }
  if (goal.drop) {
    const double drop = goal.drop(written);
    outcome.drop = drop;
    outcome.is_met = outcome.is_met && drop <= goal.max_drop;
  }
  return outcome;
}

}  // namespace

SavedModel SaveAndCheck(const Model& model, const std::string& path, const SaveOptions& options) {
  return ReadBack(model, path, options.threads, nullptr).WriteAndCheck(options.data);
}

std::vector<std::string> Save(const Model& model, const std::string& path) {
  return SaveAndCheck(model, path).files;
}

SavedModel SaveQuantized(const Model& float_model, const QuantizeOptions& options,
                         QuantizeResult& result, const std::string& path) {
  const std::vector<Batch>& samples = result.check_samples;
  const FloatSource source{float_model, result.check};
  const auto first = samples.empty() ? nullptr : OpenData({samples.front()});
  SavedModel saved =
      ReadBack(result.model, path, options.threads, &source).WriteAndCheck(first.get());
  // Another runtime's operators round in their own places.
  const bool is_exact = !HasEnding(path, ".onnx") && options.target != Target::kMxnet;
  if (is_exact || !result.check || samples.empty()) return saved;
  const Model written = Load(path);
  const Comparison check =
      JudgeFile(Compare(float_model, written, *OpenData(samples),
                        {options.threads, nullptr, /*measure_speed=*/false, options.kinds}),
                *result.check);
  if (options.goal && result.goal)
    result.goal = OutcomeOfFile(*options.goal, result.goal->trials, written, check);
  result.check = check;
  return saved;
}

}  // namespace requant
