#include "requant/compare.h"

#include "check/compare/measure.h"
#include "check/verdict/faults.h"
#include "check/verdict/verdict.h"
#include "data/batches.h"
#include "data/sample_store.h"

namespace requant {

ShardComparison CompareShard(const Model& reference, const Model& model, DataSource& data,
                             int threads) {
  return CompareShard(reference, model, data, threads, {});
}

ShardComparison CompareShard(const Model& reference, const Model& model, DataSource& data,
                             int threads, const OutputKinds& kinds) {
  FittedBatches batches(data, reference);
  return MeasureOutputs(reference, model, batches, {threads, nullptr, false, kinds}).ToShard();
}

Comparison MergeComparisons(const std::vector<ShardComparison>& shards) {
  if (shards.empty()) Fail(ErrorKind::kInvalidInput, "the data has no samples. Give at least one");
  Tally tally = Tally::From(shards[0]);
  for (size_t index = 1; index < shards.size(); ++index) tally.Merge(Tally::From(shards[index]));
  return JudgeTally(tally);
}

Comparison Compare(const Model& reference, const Model& model, DataSource& data,
                   const CompareOptions& options) {
  FittedBatches batches(data, reference);
  FirstSamples first(batches);
  Comparison comparison = JudgeTally(MeasureOutputs(reference, model, first, options));
  const std::vector<Batch>& samples = first.kept().batches();
  if (!comparison.damage.empty())
    comparison.nodes_at_fault = FindNodesAtFault(reference, model, samples, options.threads);
  if (options.measure_speed)
    comparison.speed = CompareSpeed(reference, model, samples[0].feed, options.threads);
  return comparison;
}

}  // namespace requant
