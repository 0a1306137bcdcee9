#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/encoding.h"
#include "requant/data.h"
#include "runtime/executor.h"

namespace requant {

/// What a node did in one run.
struct Work {
  double multiply_adds = 0;
  double elements = 0;  ///< Of its first result.
};

/// Finds what rounding one tensor does to a float graph's outputs, while all else stays exact.
/// The errors of different tensors are independent, and so add up.
class Sensitivity {
 public:
  /// `samples` must not be empty.
  Sensitivity(const Graph& graph, const std::vector<Batch>& samples, int threads);

  /// By the names of nodes and inputs, for the first batch.
  const std::map<std::string, Work>& work() const { return work_; }

  /// Drops samples until so many measurements take at most this much work. False if one is too
  /// many.
  bool LimitWork(size_t measurements, double multiply_adds);

  /// How many of the batches LimitWork has left.
  size_t batch_count() const { return feeds_.size(); }

  /// The error's energy over the signal's, as a mean over the outputs. Without a range, each row of
  /// the tensor is rounded in its own.
  double Measure(const std::string& tensor, const std::optional<Range>& range, DType dtype) const;

 private:
  Executor executor_;
  std::vector<Feed> feeds_;
  std::vector<std::vector<NamedTensor>> expected_;
  std::map<std::string, Work> work_;
};

}  // namespace requant
