#pragma once

#include "check/compare/tally.h"

namespace requant {

/// The graph without the outputs that hold a decoder's cache, but for those whose kind is stated.
/// Attention reads them in the same run, so the other outputs show their errors.
Graph WithoutCacheOutputs(const Graph& graph, const OutputKinds& stated = {});

/// Runs both models on `data`, whose batches must fit them, and sums up how the outputs differ that
/// a verdict goes by.
Tally MeasureOutputs(const Model& reference, const Model& model, DataSource& data,
                     const CompareOptions& options);

/// The same for two forms of a model that should be equal: the cache counts too, and each takes its
/// own decisions.
Tally MeasureCopy(const Model& reference, const Model& model, DataSource& data, int threads);

/// The tally of one input, or else why the reference gives nothing to measure against.
struct FeedTally {
  std::optional<Tally> tally;
  std::string refusal;
};

/// As MeasureCopy, on each feed by itself. The two models are compiled in turn, to save memory.
std::vector<FeedTally> MeasureEach(const Model& reference, Model model,
                                   const std::vector<Feed>& feeds, int threads);

}  // namespace requant
