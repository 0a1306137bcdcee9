#pragma once

// How much of what a model will meet its calibration data has shown.

#include <functional>
#include <string>
#include <vector>

#include "quantize/statistics/statistics.h"

namespace requant {

/// How many samples that differ as typical data does would show as much as those of `statistics`.
/// Frames of one scene count as one or two.
int64_t EffectiveSamples(const Graph& graph, const Statistics& statistics);

/// How a node's data depends on a tensor that was always zero, such as a first state. Such a tensor
/// will have other values, of which calibration shows nothing.
enum class ZeroReach {
  kNone,
  kBehindLayer,  ///< Through a layer or its like that also read other data, and so has a range.
  kDirect,       ///< No range that was seen can be trusted.
};

/// By node. A tensor for which `has_given_range` holds counts as seen.
std::vector<ZeroReach> FindReachOfZeros(
    const Graph& graph, const Statistics& statistics,
    const std::function<bool(const std::string&)>& has_given_range);

}  // namespace requant
