#include "requant/calibration.h"

#include "core/threads.h"
#include "data/batches.h"
#include "format/file/output_file.h"
#include "quantize/statistics/float_graph.h"
#include "quantize/statistics/statistics_file.h"

namespace requant {

Calibration::Calibration(Statistics statistics)
    : statistics_(std::make_shared<const Statistics>(std::move(statistics))) {}

Calibration Calibration::Gather(const Model& model, DataSource& data, int threads,
                                const ProgressCallback& on_progress) {
  threads = ResolveThreadCount(threads);
  const ThreadScope scope(threads);
  // With functions unmerged, since targets and exclusions differ in which they merge.
  StatisticsCollector collector(SimplifiedFloatGraph(model), threads, Techniques());
  FittedBatches batches(data, model);
  ForEachBatch(batches, on_progress, [&](const Batch& batch) { collector.Add(batch); });
  Statistics statistics = std::move(collector).TakeStatistics();
  statistics.fingerprint = FingerprintOf(model.graph());
  return Calibration(std::move(statistics));
}

Calibration Calibration::Load(const std::string& path) { return Calibration(LoadStatistics(path)); }

void Calibration::Save(const std::string& path) const { SaveStatistics(*statistics_, path); }

Calibration Calibration::MergedWith(const Calibration& other) const {
  if (statistics_->fingerprint != other.statistics_->fingerprint) {
    Fail(ErrorKind::kInvalidOption,
         "the statistics are of different models. Merge only those of one");
  }
  Statistics merged = *statistics_;
  merged.Merge(*other.statistics_);
  return Calibration(std::move(merged));
}

void Calibration::RequireOf(const Model& model) const {
  if (statistics_->fingerprint != FingerprintOf(model.graph()))
    Fail(ErrorKind::kInvalidOption,
         "the statistics are of another model, or of other parameters. Gather them again");
}

int64_t Calibration::samples() const { return statistics_->samples; }

void CheckCalibrationPath(const std::string& path) { CheckWritable(path); }

}  // namespace requant
