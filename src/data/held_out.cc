#include "data/held_out.h"

namespace requant {

bool CheckSamples::Offer(const Batch& batch) {
  constexpr int64_t kEvery = 8;
  if (holds_out_ && ++offered_ % kEvery == 0 && held_out_.Keep(batch)) return false;
  seen_.Keep(batch);
  return true;
}

}  // namespace requant
