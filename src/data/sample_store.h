#pragma once

#include <vector>

#include "requant/data.h"

namespace requant {

/// Copies of some batches of a stream, within a bound on memory.
class SampleStore {
 public:
  explicit SampleStore(int64_t most_samples) : most_samples_(most_samples) {}

  /// Returns false if it is full.
  bool Keep(const Batch& batch);

  const std::vector<Batch>& batches() const { return batches_; }
  int64_t samples() const { return samples_; }

 private:
  int64_t most_samples_;
  std::vector<Batch> batches_;
  int64_t samples_ = 0;
  size_t bytes_ = 0;
};

/// Hands batches on, and keeps the first within a bound on memory.
class FirstSamples final : public DataSource {
 public:
  static constexpr int64_t kMostSamples = 8;

  explicit FirstSamples(DataSource& source) : source_(source) {}

  std::optional<Batch> Next() override {
    std::optional<Batch> batch = source_.Next();
    if (batch) kept_.Keep(*batch);
    return batch;
  }
  std::optional<int64_t> size() const override { return source_.size(); }

  const SampleStore& kept() const { return kept_; }

 private:
  DataSource& source_;
  SampleStore kept_{kMostSamples};
};

}  // namespace requant
