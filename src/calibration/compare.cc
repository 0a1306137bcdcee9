#include "requant/compare.h"

#include <algorithm>
#include <utility>

#include "calibration/batches.h"
#include "calibration/output_tally.h"
#include "calibration/smooth_outputs.h"
#include "graph/inference.h"
#include "requant/session.h"
#include "requant/shards.h"

namespace requant {
namespace {

void CheckLabels(const std::vector<int64_t>& labels, const NamedTensor& scores) {
  const Shape& shape = scores.tensor.shape();
  if (static_cast<int64_t>(labels.size()) != shape[0]) {
    Fail("there are {} label(s), but the output '{}' is {}. Give one for each row", labels.size(),
         scores.name, shape);
  }
  for (const int64_t label : labels) {
    if (label < 0 || label >= shape[1]) {
      Fail(
          "the label is {}, but the output '{}' has the classes 0 to {}. Check that the labels are "
          "this model's",
          label, scores.name, shape[1] - 1);
    }
  }
}

class AccuracyTally {
 public:
  void Add(const std::vector<int64_t>& labels, const NamedTensor& expected, const Tensor& actual) {
    CheckLabels(labels, expected);
    const std::vector<int64_t> wanted = BestClasses(expected.tensor);
    const std::vector<int64_t> found = BestClasses(actual);
    for (size_t row = 0; row < labels.size(); ++row) {
      const bool was_right = wanted[row] == labels[row];
      const bool is_right = found[row] == labels[row];
      reference_right_ += was_right ? 1 : 0;
      right_ += is_right ? 1 : 0;
      changed_ += was_right != is_right ? 1 : 0;
      ++total_;
    }
  }

  using Sums = std::array<double, 4>;
  Sums sums() const { return {total_, reference_right_, right_, changed_}; }
  void Merge(const Sums& other) {
    total_ += other[0];
    reference_right_ += other[1];
    right_ += other[2];
    changed_ += other[3];
  }

  void WriteTo(Comparison& comparison) const {
    constexpr double kMostDrop = 0.01;
    if (total_ == 0) return;
    comparison.reference_accuracy = reference_right_ / total_;
    comparison.accuracy = right_ / total_;
    if (ClearlyExceeds(reference_right_ - right_, kMostDrop * total_, changed_)) {
      comparison.damage.push_back(Format("accuracy falls by over a point, from {:.2f}% to {:.2f}%",
                                         100 * reference_right_ / total_, 100 * right_ / total_));
    }
  }

 private:
  double total_ = 0;
  double reference_right_ = 0;
  double right_ = 0;
  double changed_ = 0;
};

/// The output that labels are for: the first of class scores, or else the first of their shape.
std::optional<size_t> LabelledOutput(const std::vector<OutputKind>& kinds,
                                     const std::vector<NamedTensor>& values) {
  const auto classes = std::find(kinds.begin(), kinds.end(), OutputKind::kClasses);
  if (classes != kinds.end()) return classes - kinds.begin();
  for (size_t index = 0; index < values.size(); ++index) {
    if (HasScoresBySample(values[index].tensor.shape())) return index;
  }
  return std::nullopt;
}

class Tally {
 public:
  explicit Tally(const Graph& reference) : reference_(reference) {}

  void Add(const Batch& batch, const std::vector<NamedTensor>& expected,
           const std::vector<NamedTensor>& actual) {
    if (outputs_.empty()) Start(batch, expected);
    samples_ += SampleCount(batch);
    for (size_t index = 0; index < expected.size(); ++index) {
      const Shape& shape = expected[index].tensor.shape();
      const Tensor& found = actual[index].tensor;
      if (found.shape() != shape && !ShapeDependsOnData(index, batch.feed)) {
        Fail(
            "the output '{}' is {} in one model and {} in the other. Compare a model with its own "
            "quantized form",
            expected[index].name, shape, found.shape());
      }
      outputs_[index].Add(expected[index].tensor, found);
      if (index == labelled_ && !batch.labels.empty() && found.shape() == shape &&
          HasScoresBySample(shape)) {
        accuracy_.Add(batch.labels, expected[index], found);
      }
    }
  }

  /// The count of samples, the sums of accuracy, and then those of each output.
  ShardComparison Result() const {
    ShardComparison shard{{}, {static_cast<double>(samples_)}};
    const auto append = [&](const auto& sums) {
      shard.sums.insert(shard.sums.end(), sums.begin(), sums.end());
    };
    append(accuracy_.sums());
    for (const OutputTally& output : outputs_) {
      shard.outputs.push_back(output.Result().name);
      append(output.sums());
    }
    return shard;
  }

 private:
  void Start(const Batch& batch, const std::vector<NamedTensor>& expected) {
    std::vector<OutputKind> kinds = KindsOfOutputs(reference_, expected);
    labelled_ = LabelledOutput(kinds, expected);
    if (labelled_ && !batch.labels.empty()) kinds[*labelled_] = OutputKind::kClasses;
    for (size_t index = 0; index < kinds.size(); ++index) {
      outputs_.emplace_back(expected[index].name, kinds[index]);
    }
  }

  bool ShapeDependsOnData(size_t output, const Feed& feed) const {
    std::map<std::string, Shape> shapes;
    for (const auto& [name, tensor] : feed) shapes[name] = tensor.shape();
    return !InferShapes(reference_, shapes)[reference_.outputs[output].edge].has_value();
  }

  const Graph& reference_;
  int64_t samples_ = 0;
  std::vector<OutputTally> outputs_;
  std::optional<size_t> labelled_;
  AccuracyTally accuracy_;
};

/// Both models, cut ahead of their selections. Another tool's int8 file may have been cut at other
/// places, of which only those that both have are kept.
std::pair<Model, Model> MeasurableForms(const Model& reference, const Model& model) {
  Graph first = WithSmoothOutputs(reference.graph());
  Graph second = WithSmoothOutputs(model.graph());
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
    if (first.outputs.empty()) return {reference, model};
  }
  return {Model(std::move(first)), Model(std::move(second))};
}

ShardComparison MeasureError(const Model& reference, const Model& model, DataSource& data,
                             const CompareOptions& options, Feed& first_feed) {
  if (reference.graph().outputs.size() != model.graph().outputs.size()) {
    Fail("one model has {} output(s) and the other {}. Compare a model with its own quantized form",
         reference.graph().outputs.size(), model.graph().outputs.size());
  }
  const auto [smooth_reference, smooth_model] = MeasurableForms(reference, model);
  const Session reference_session(smooth_reference, {options.threads});
  const Session session(smooth_model, {options.threads});
  Tally tally(smooth_reference.graph());
  ForEachBatch(data, options.on_progress, [&](const Batch& batch) {
    const std::vector<NamedTensor> expected = reference_session.Run(batch.feed);
    tally.Add(batch, expected, session.Run(batch.feed));
    if (options.measure_speed && first_feed.empty()) {
      // A source may reuse its memory for the next batch.
      for (const auto& [name, tensor] : batch.feed) first_feed[name] = tensor.Clone();
    }
  });
  return tally.Result();
}

}  // namespace

ShardComparison CompareShard(const Model& reference, const Model& model, DataSource& data,
                             int threads) {
  Feed first_feed;
  return MeasureError(reference, model, data, {threads, nullptr}, first_feed);
}

Comparison MergeComparisons(const std::vector<ShardComparison>& shards) {
  if (shards.empty()) Fail("the data has no samples. Give at least one");
  Comparison comparison;
  AccuracyTally accuracy;
  std::vector<OutputTally> outputs;
  for (const std::string& name : shards[0].outputs) outputs.emplace_back(name, OutputKind::kValues);
  for (const ShardComparison& shard : shards) {
    size_t next = 1;
    const auto merge_into = [&](auto& tally) {
      auto sums = tally.sums();
      if (shard.outputs != shards[0].outputs || next + sums.size() > shard.sums.size()) {
        Fail("the comparisons are of different models. Merge only those of the same two");
      }
      for (double& sum : sums) sum = shard.sums[next++];
      tally.Merge(sums);
    };
    merge_into(accuracy);
    for (OutputTally& output : outputs) merge_into(output);
    comparison.samples += static_cast<int64_t>(shard.sums[0]);
  }
  accuracy.WriteTo(comparison);
  for (const OutputTally& output : outputs) {
    comparison.outputs.push_back(output.Result());
    output.Judge(comparison.damage);
  }
  return comparison;
}

Comparison Compare(const Model& reference, const Model& model, DataSource& data,
                   const CompareOptions& options) {
  Feed first_feed;
  Comparison comparison =
      MergeComparisons({MeasureError(reference, model, data, options, first_feed)});
  if (options.measure_speed) {
    comparison.speed = CompareSpeed(reference, model, first_feed, options.threads);
  }
  return comparison;
}

}  // namespace requant
