#pragma once

// All the sums of a comparison.

#include <vector>

#include "check/compare/output_tally.h"
#include "data/likeness.h"
#include "requant/shards.h"

namespace requant {

struct AccuracyTally {
  void Add(const std::vector<int64_t>& labels, const NamedTensor& expected, const Tensor& actual);

  double total = 0;
  double reference_right = 0;
  double right = 0;
  /// The samples that only one of the two gets right.
  double changed = 0;
};

struct Tally {
  static Tally From(const ShardComparison& shard);
  ShardComparison ToShard() &&;
  /// Throws if the other is of other outputs.
  void Merge(const Tally& other);

  double samples = 0;
  AccuracyTally accuracy;
  /// The output that the labels are for, or -1.
  int labelled = -1;
  /// The fewest bits that the measured model's integer weights have.
  int weight_bits = 8;
  Likeness likeness;
  std::vector<OutputTally> outputs;
  /// Those of `outputs`, and then those of the model's outputs that cannot be measured.
  std::vector<std::string> names;

 private:
  template <class Visit>
  void ForEachField(Visit& visit);
};

}  // namespace requant
