#include "requant/compare.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "calibration/batches.h"
#include "requant/plugin/graph.h"
#include "requant/session.h"

namespace requant {
namespace {

/// The best class of each sample, for an output of the shape (samples, classes, 1, ...).
std::optional<std::vector<int64_t>> BestClasses(const Shape& shape,
                                                const std::vector<double>& scores) {
  if (shape.rank() < 2 || shape[1] < 2 || shape.size(2, shape.rank()) != 1) return std::nullopt;
  std::vector<int64_t> best;
  for (auto row = scores.begin(); row != scores.end(); row += shape[1]) {
    best.push_back(std::max_element(row, row + shape[1]) - row);
  }
  return best;
}

/// How often two lists of classes are the same.
struct Matches {
  void Add(const std::vector<int64_t>& a, const std::vector<int64_t>& b) {
    for (size_t i = 0; i < a.size(); ++i) same += a[i] == b[i] ? 1 : 0;
    total += static_cast<double>(a.size());
  }
  std::optional<double> share() const {
    return total > 0 ? std::optional(same / total) : std::nullopt;
  }

  double same = 0;
  double total = 0;
};

struct OutputTally {
  void Add(const std::vector<double>& expected, const std::vector<double>& actual) {
    for (size_t i = 0; i < expected.size(); ++i) {
      // Equal infinities, as in a mask, are no error and would swamp the signal.
      if (std::isinf(expected[i]) && expected[i] == actual[i]) continue;
      const double error = std::abs(actual[i] - expected[i]);
      signal += expected[i] * expected[i];
      noise += error * error;
      if (!(error <= largest) && !std::isnan(largest)) largest = error;
    }
  }

  OutputError Result() const {
    return {name, noise == 0 ? HUGE_VAL : 10 * std::log10(signal / noise), largest,
            agreement.share()};
  }

  std::string name;
  double signal = 0;
  double noise = 0;
  double largest = 0;
  Matches agreement;
};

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

class Tally {
 public:
  void Add(const Batch& batch, const std::vector<NamedTensor>& expected,
           const std::vector<NamedTensor>& actual) {
    samples_ += SampleCount(batch);
    outputs_.resize(expected.size());
    bool has_labels = !batch.labels.empty();
    for (size_t index = 0; index < expected.size(); ++index) {
      const Shape& shape = expected[index].tensor.shape();
      if (actual[index].tensor.shape() != shape) {
        Fail(
            "the output '{}' is {} in one model and {} in the other. Compare a model with its own "
            "quantized form",
            expected[index].name, shape, actual[index].tensor.shape());
      }
      const std::vector<double> wanted = expected[index].tensor.ToVector<double>();
      const std::vector<double> found = actual[index].tensor.ToVector<double>();
      outputs_[index].name = expected[index].name;
      outputs_[index].Add(wanted, found);
      const auto wanted_classes = BestClasses(shape, wanted);
      const auto found_classes = BestClasses(shape, found);
      if (!wanted_classes || !found_classes) continue;
      outputs_[index].agreement.Add(*wanted_classes, *found_classes);
      if (std::exchange(has_labels, false)) {
        CheckLabels(batch.labels, expected[index]);
        reference_right_.Add(batch.labels, *wanted_classes);
        right_.Add(batch.labels, *found_classes);
      }
    }
  }

  Comparison Result() const {
    Comparison comparison{samples_, {}, reference_right_.share(), right_.share()};
    for (const OutputTally& output : outputs_) comparison.outputs.push_back(output.Result());
    return comparison;
  }

 private:
  int64_t samples_ = 0;
  std::vector<OutputTally> outputs_;
  Matches reference_right_;
  Matches right_;
};

}  // namespace

Comparison Compare(const Model& reference, const Model& model, DataSource& data,
                   const CompareOptions& options) {
  if (reference.graph().outputs.size() != model.graph().outputs.size()) {
    Fail("one model has {} output(s) and the other {}. Compare a model with its own quantized form",
         reference.graph().outputs.size(), model.graph().outputs.size());
  }
  const Session reference_session(reference, {options.threads});
  const Session session(model, {options.threads});
  Tally tally;
  ForEachBatch(data, options.on_progress, [&](const Batch& batch) {
    const std::vector<NamedTensor> expected = reference_session.Run(batch.feed);
    tally.Add(batch, expected, session.Run(batch.feed));
  });
  return tally.Result();
}

}  // namespace requant
