#include "check/compare/tally.h"

#include <utility>

#include "check/compare/sums.h"

namespace requant {
namespace {

void CheckLabels(const std::vector<int64_t>& labels, const NamedTensor& scores) {
  const Shape& shape = scores.tensor.shape();
  if (static_cast<int64_t>(labels.size()) != shape[0]) {
    Fail(ErrorKind::kInvalidInput,
         "there are {} label(s), but the output '{}' is {}. Give one for each row", labels.size(),
         scores.name, shape);
  }
  for (const int64_t label : labels) {
    if (label < 0 || label >= shape[1]) {
      Fail(
          ErrorKind::kInvalidInput,
          "the label is {}, but the output '{}' has the classes 0 to {}. Check that the labels are "
          "this model's",
          label, scores.name, shape[1] - 1);
    }
  }
}

}  // namespace

void AccuracyTally::Add(const std::vector<int64_t>& labels, const NamedTensor& expected,
                        const Tensor& actual) {
  CheckLabels(labels, expected);
  const std::vector<int64_t> wanted = BestClasses(expected.tensor);
  const std::vector<int64_t> found = BestClasses(actual);
  for (size_t row = 0; row < labels.size(); ++row) {
    const bool was_right = wanted[row] == labels[row];
    const bool is_right = found[row] == labels[row];
    reference_right += was_right ? 1 : 0;
    right += is_right ? 1 : 0;
    changed += was_right != is_right ? 1 : 0;
    ++total;
  }
}

template <class Visit>
void Tally::ForEachField(Visit& visit) {
  visit(samples, accuracy.total, accuracy.reference_right, accuracy.right, accuracy.changed,
        labelled, weight_bits, likeness.size, likeness.samples, likeness.squares,
        likeness.channels);
  visit.Length(likeness.sums);
  for (double& sum : likeness.sums) visit(sum);
  visit.Length(outputs);
  for (OutputTally& output : outputs) output.ForEachField(visit);
}

Tally Tally::From(const ShardComparison& shard) {
  Tally tally;
  tally.names = shard.outputs;
  SumsReader reader(shard.sums);
  tally.ForEachField(reader);
  if (tally.outputs.size() > tally.names.size() || !tally.likeness.IsSound()) SumsReader::Refuse();
  return tally;
}

ShardComparison Tally::ToShard() && {
  ShardComparison shard{std::move(names), {}};
  SumsWriter writer(shard.sums);
  ForEachField(writer);
  return shard;
}

void Tally::Merge(const Tally& other) {
  if (names != other.names || outputs.size() != other.outputs.size()) SumsReader::Refuse();
  samples += other.samples;
  accuracy.total += other.accuracy.total;
  accuracy.reference_right += other.accuracy.reference_right;
  accuracy.right += other.accuracy.right;
  accuracy.changed += other.accuracy.changed;
  likeness.Merge(other.likeness);
  for (size_t index = 0; index < outputs.size(); ++index)
    outputs[index].Merge(other.outputs[index]);
}

}  // namespace requant
