#include "calibration/held_out.h"

#include "calibration/batches.h"

namespace requant {

bool CheckSamples::Store::Keep(const Batch& batch) {
  constexpr int64_t kMostSamples = 16;
  constexpr size_t kMostBytes = size_t{64} << 20;
  if (samples >= kMostSamples || bytes >= kMostBytes) return false;
  samples += std::max<int64_t>(SampleCount(batch), 1);
  batches.push_back({{}, batch.labels, batch.origin});
  for (const auto& [name, tensor] : batch.feed) {
    // A source may reuse its memory for the next batch.
    batches.back().feed[name] = tensor.Clone();
    bytes += tensor.bytes();
  }
  return true;
}

bool CheckSamples::Offer(const Batch& batch) {
  constexpr int64_t kEvery = 8;
  if (holds_out_ && ++offered_ % kEvery == 0 && held_out_.Keep(batch)) return false;
  seen_.Keep(batch);
  return true;
}

}  // namespace requant
