#pragma once

// The buckets of a model have the same weights, but other nodes and other names. What their tensors
// have in common is a role, such as "each tanh(SliceChannel) after lstm_i2h_weight".

#include <map>
#include <string>

#include "partition.h"
#include "requant/calibration.h"

namespace requant::mxnet {

/// For each tensor that simplifying leaves, its role. That is empty if the tensor is never rounded.
std::map<std::string, std::string> RolesOf(const Partition& partition);

/// Gives the range of each role to the tensors that have it. Those of tensors stay as they are.
Ranges ByTensor(const Ranges& ranges, const Partition& partition);

}  // namespace requant::mxnet
