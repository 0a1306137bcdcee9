#pragma once

#include <map>
#include <string>

#include "calibration/histogram.h"
#include "calibration/input_means.h"
#include "requant/model.h"
#include "runtime/executor.h"

namespace requant {

/// What calibration has seen. Its size does not grow with the data.
struct Statistics {
  std::map<std::string, Histogram> tensors;
  std::map<std::string, InputMeans> layers;
  /// The type in which the graph took each input, and the extents that it always had.
  std::map<std::string, TensorInfo> inputs;
};

/// Runs a float graph, and sums up each of its float tensors as it appears.
class StatisticsCollector final : private Executor::Observer {
 public:
  StatisticsCollector(const Graph& graph, int threads, bool with_bins);

  void Add(const Feed& feed) { executor_.Run(feed, this); }
  const Statistics& statistics() const { return statistics_; }

 private:
  void OnStart(const std::vector<Tensor>& inputs) override;
  void OnStep(const PlannedStep& step, const OpCall& call) override;
  void Observe(Edge edge, const Tensor& values);

  Executor executor_;
  bool with_bins_;
  Statistics statistics_;
};

}  // namespace requant
