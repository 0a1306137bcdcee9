#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "check/compare/decisions.h"
#include "core/encoding.h"
#include "quantize/job.h"
#include "quantize/recipe/estimate_time.h"
#include "requant/data.h"
#include "runtime/executor.h"

namespace requant {

/// Finds what one rounding does to a float graph's outputs, while all else stays exact: the error's
/// energy over the signal's, as a mean over the outputs. Such errors are independent, and so add
/// up.
class Sensitivity {
 public:
  /// `samples` must not be empty, and must outlive it.
  Sensitivity(const Graph& graph, const std::vector<Batch>& samples, int threads);

  /// By the names of nodes and inputs, for the first batch.
  const std::map<std::string, Work>& work() const { return work_; }

  /// Takes as many batches as so many measurements can have for this much work, and at least one.
  /// False if even that is too much.
  bool LimitWork(size_t measurements, double multiply_adds);
  size_t batch_count() const { return batch_count_; }

  /// Without a range, each row of the tensor is rounded in its own.
  RoundingNoise OfTensor(const std::string& tensor, const std::optional<Range>& range, DType dtype);
  /// For rounding a layer's weights to their nearest codes.
  double OfWeights(const std::string& layer);
  /// For a node that rounds its own inputs or its table.
  double OfNode(const std::string& name, Scheme scheme);
  /// For whatever `observer` changes. If some outputs are tokens, it is their KL divergence: most
  /// of the logits' energy decides nothing.
  double OfChange(Executor::Observer& observer, const OutputKinds& kinds);

 private:
  /// Null if the outputs that are measured do not need it.
  const Node* Find(const std::string& name) const;
  /// Also makes sure that the sample has its entry in `expected_`.
  std::vector<NamedTensor> RunSample(size_t sample, Executor::Observer& observer,
                                     const std::function<void(Feed&)>& change);
  /// `change` may edit a batch before it runs.
  double NoiseWith(Executor::Observer& observer, const std::function<void(Feed&)>& change);

  /// Runs the graph, and gives the outputs as they are measured.
  std::vector<NamedTensor> Measure(const Feed& feed, Executor::Observer* observer) const;

  int threads_;
  Decisions decisions_;
  Graph graph_;
  Executor executor_;
  const std::vector<Batch>& samples_;
  size_t batch_count_ = 1;
  std::vector<Feed> feeds_;  // Of the first samples, with their decisions.
  std::vector<std::vector<NamedTensor>> expected_;
  std::map<std::string, Work> work_;
};

}  // namespace requant
