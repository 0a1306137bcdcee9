#include "quantize/ranges/clip_range.h"

#include <cmath>

namespace requant {
namespace {

constexpr int kMostClippingSteps = 12;

float After(int steps, float end) { return static_cast<float>(end * std::exp2(-steps / 4.0)); }

}  // namespace

NoisyRange Clip(NoisyRange start, const std::function<double(Range)>& noise_of) {
  constexpr double kLeastGain = 1.1;
  NoisyRange kept = start;
  for (float Range::*end : {&Range::max, &Range::min}) {
    // An end near zero takes few codes, and one beyond it none.
    const float reach = end == &Range::max ? kept.range.max : -kept.range.min;
    if (reach < (kept.range.max - kept.range.min) / 5) continue;
    NoisyRange best = kept;
    int steps = 0;
    for (; steps < kMostClippingSteps; steps += 2) {
      Range trial = best.range;
      trial.*end = After(steps + 2, start.range.*end);
      if (trial.min >= trial.max) break;
      const double noise = noise_of(trial);
      if (!(noise * kLeastGain < best.noise)) break;
      best = {trial, noise};
    }
    if (steps == 0) continue;
    // Other samples reach further than those that the range was fitted to.
    kept.range.*end = After(steps - 1, start.range.*end);
    kept.noise = noise_of(kept.range);
  }
  return kept.noise < start.noise ? kept : start;
}

bool IsClipped(Range range, Range start) {
  const auto is_reached = [](float end, float first) {
    for (int steps = 0; steps <= kMostClippingSteps; ++steps) {
      if (After(steps, first) == end) return true;
    }
    return false;
  };
  return is_reached(range.min, start.min) && is_reached(range.max, start.max);
}

}  // namespace requant
