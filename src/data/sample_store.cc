#include "data/sample_store.h"

#include <algorithm>

#include "data/batches.h"

namespace requant {

bool SampleStore::Keep(const Batch& batch) {
  constexpr size_t kMostBytes = size_t{64} << 20;
  if (samples_ >= most_samples_ || bytes_ >= kMostBytes) return false;
  samples_ += std::max<int64_t>(SampleCount(batch), 1);
  batches_.push_back({{}, batch.labels, batch.origin, batch.samples});
  for (const auto& [name, tensor] : batch.feed) {
    // A source may reuse its memory for the next batch.
    batches_.back().feed[name] = tensor.Clone();
    bytes_ += tensor.bytes();
  }
  return true;
}

}  // namespace requant
