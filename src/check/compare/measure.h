#pragma once

#include "check/compare/tally.h"

namespace requant {

/// Runs both models on `data`, whose batches must fit them, and sums up how their outputs differ.
Tally MeasureOutputs(const Model& reference, const Model& model, DataSource& data,
                     const CompareOptions& options);

/// The tally of one input, or else why the reference gives nothing to measure against.
struct FeedTally {
  std::optional<Tally> tally;
  std::string refusal;
};

/// Measures on each feed by itself. The two models are compiled in turn, to save memory.
std::vector<FeedTally> MeasureEach(const Model& reference, Model model,
                                   const std::vector<Feed>& feeds, int threads);

}  // namespace requant
