#pragma once

#include <map>
#include <string>

#include "calibration/histogram.h"
#include "requant/model.h"
#include "runtime/executor.h"

namespace requant {

/// What calibration has seen, by tensor name. Its size does not grow with the data.
using Statistics = std::map<std::string, Histogram>;

/// Runs a float graph, and sums up each of its float tensors as it appears.
class StatisticsCollector final : private Executor::Observer {
 public:
  StatisticsCollector(const Graph& graph, int threads, bool with_bins);

  void Add(const Feed& feed) { executor_.Run(feed, this); }
  const Statistics& statistics() const { return statistics_; }
  /// The type in which the graph took each input, and the extents that it always had.
  const std::map<std::string, TensorInfo>& inputs() const { return inputs_; }

 private:
  void OnStart(const std::vector<Tensor>& inputs) override;
  void OnStep(const PlannedStep& step, const std::vector<Tensor>& outputs) override;
  void Observe(Edge edge, const Tensor& values);

  Executor executor_;
  bool with_bins_;
  Statistics statistics_;
  std::map<std::string, TensorInfo> inputs_;
};

}  // namespace requant
