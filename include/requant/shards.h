#pragma once

// For work that is spread over processes. Calibration::MergedWith is the third part of it.

#include <string>
#include <string_view>
#include <vector>

#include "requant/compare.h"

namespace requant {

/// All of a model, also what its files leave out, such as the target that it was quantized for.
/// The first 16 bytes hold a checksum of the rest.
std::string ToBytes(const Model& model);
/// Copies what it needs.
Model ModelFromBytes(std::string_view bytes);

/// The sums behind a Comparison, for one part of the data. They serve only this version of requant.
struct ShardComparison {
  std::vector<std::string> outputs;
  std::vector<double> sums;
};

ShardComparison CompareShard(const Model& reference, const Model& model, DataSource& data,
                             int threads = 0);
ShardComparison CompareShard(const Model& reference, const Model& model, DataSource& data,
                             int threads, const OutputKinds& kinds);
/// What Compare gives for all the parts together, without the speed and the nodes at fault.
Comparison MergeComparisons(const std::vector<ShardComparison>& shards);

}  // namespace requant
