#pragma once

// The limits beyond which a model counts as damaged. docs/checking.md states them.

#include "check/compare/tally.h"

namespace requant {

/// With fewer samples, only gross damage shows.
inline constexpr int64_t kEnoughSamples = 8;

inline constexpr const char* kAlikeSamples =
    "the samples are too alike to judge by. Compare on more varied ones";

Comparison JudgeTally(const Tally& tally);

/// Adds a reason why the samples cannot show that the model is sound.
void DoubtSamples(Comparison& comparison, std::string reason);

}  // namespace requant
