#pragma once

#include <vector>

#include "data/sample_store.h"

namespace requant {

/// Keeps some batches of a stream for checking the result, within a bound on memory.
class CheckSamples {
 public:
  /// Without `holds_out`, the check has to make do with samples that calibration saw.
  explicit CheckSamples(bool holds_out) : holds_out_(holds_out) {}

  /// Returns whether calibration may have the batch.
  bool Offer(const Batch& batch);

  bool are_held_out() const { return !held_out_.batches().empty(); }
  const std::vector<Batch>& batches() const {
    return (are_held_out() ? held_out_ : seen_).batches();
  }

  /// The first of those that calibration had.
  const std::vector<Batch>& calibrated() const { return seen_.batches(); }

 private:
  static constexpr int64_t kMostSamples = 16;

  bool holds_out_;
  int64_t offered_ = 0;
  SampleStore seen_{kMostSamples};
  SampleStore held_out_{kMostSamples};
};

}  // namespace requant
