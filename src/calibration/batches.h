#pragma once

#include "requant/compare.h"
#include "requant/plugin/format.h"

namespace requant {

/// Calls `visit(batch)` for each batch and reports progress. An error gets the batch's origin.
template <class Visit>
void ForEachBatch(DataSource& data, const ProgressCallback& on_progress, const Visit& visit) {
  int64_t done = 0;
  while (const std::optional<Batch> batch = data.Next()) {
    try {
      visit(*batch);
    } catch (const Error& error) {
      if (batch->origin.empty()) throw;
      Fail("{}: {}", batch->origin, error.what());
    }
    ++done;
    if (on_progress) on_progress(done, data.size());
  }
  if (done == 0) Fail("the data has no samples. Give at least one");
}

/// The extent of the first axis of the batch's first array.
inline int64_t SampleCount(const Batch& batch) {
  if (batch.feed.empty()) return 1;
  const Shape& shape = batch.feed.begin()->second.shape();
  return shape.rank() > 0 ? shape[0] : 1;
}

}  // namespace requant
