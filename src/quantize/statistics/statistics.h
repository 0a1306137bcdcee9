#pragma once

#include <map>
#include <set>
#include <string>

#include "check/compare/padding.h"
#include "data/histogram.h"
#include "data/likeness.h"
#include "quantize/statistics/channel_extremes.h"
#include "quantize/statistics/input_moments.h"
#include "quantize/techniques.h"
#include "requant/plugin/format.h"
#include "requant/quantize.h"
#include "runtime/executor.h"

namespace requant {

/// What calibration has seen. Its size does not grow with the data.
struct Statistics {
  /// Adds those of other samples, for the same graph.
  void Merge(const Statistics& other);

  /// For statistics_file.h.
  template <class Visit>
  void ForEachField(Visit& visit) {
    visit(fingerprint, samples, tensors, channels, input_channels, layers, inputs, nodes_that_ran);
    if (visit.version >= 3) visit(likeness);
  }
  bool IsSound() const { return samples > 0; }

  int64_t fingerprint = 0;
  int64_t samples = 0;
  std::map<std::string, Histogram> tensors;
  std::map<std::string, ChannelExtremes> channels;
  /// Of an input of the model, by the name of each convolution that reads it.
  std::map<std::string, ChannelExtremes> input_channels;
  std::map<std::string, InputMoments> layers;
  /// The type in which the graph took each input, and the extents that it always had.
  std::map<std::string, TensorInfo> inputs;
  /// A node did not run if its branch was never taken, or if it follows from the shapes alone.
  std::set<std::string> nodes_that_ran;
  /// By input. Files before version 3 have none.
  std::map<std::string, Likeness> likeness;
};

/// For what calibration always records, and only a file that was tampered with can lack.
template <class Entry>
const Entry& EntryOf(const std::map<std::string, Entry>& entries, const std::string& name) {
  const auto found = entries.find(name);
  if (found == entries.end()) {
    Fail(ErrorKind::kInvalidFile,
         "the statistics lack '{}', so their file is damaged. Gather them again", name);
  }
  return found->second;
}

/// Runs a float graph, and sums up each of its float tensors as it appears, without its padding.
class StatisticsCollector final : private Executor::Observer {
 public:
  /// Gathers only what these techniques need.
  StatisticsCollector(const Graph& graph, int threads, const Techniques& techniques);

  void Add(const Batch& batch);
  Statistics TakeStatistics() && { return std::move(statistics_); }

 private:
  void OnStart(const std::vector<Tensor>& inputs) override;
  void OnStep(const PlannedStep& step, const OpCall& call) override;
  Tensor WithoutPadding(Edge edge, const Tensor& values) const;
  void Observe(Edge edge, const Tensor& all);
  void ObserveData(const Node& layer, const Tensor& data);

  Executor executor_;
  PaddingFinder padding_finder_;
  CalibrationMethod method_;
  std::map<std::string, int> batch_axes_;
  /// The present batch's extent, if some input has it on axis 1.
  std::optional<int64_t> time_major_batch_;
  bool needs_channels_;
  Padding padding_;
  Statistics statistics_;
};

}  // namespace requant
