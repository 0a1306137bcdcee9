#pragma once

// Gives 8 bits back to the weights that suffer most from having 4.

#include <optional>

#include "quantize/job.h"

namespace requant {

/// A draft in which about half of the noise of the 4-bit weights is gone, for the fewest bytes. At
/// least `least_share` of the weights in groups keep 4 bits. Nothing if no more can have 8.
std::optional<Recipe> WithWiderWeights(const Job& job, const Recipe& draft, double least_share);

/// The bytes that the codes of its weights in groups take.
double BytesInGroups(const Recipe& recipe);

/// Whether most of its layers have weights in groups, and so round their data in blocks.
bool IsMostlyInGroups(const Recipe& recipe);

}  // namespace requant
