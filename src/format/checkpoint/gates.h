#pragma once

#include <optional>
#include <string>

#include "format/checkpoint/checkpoint.h"

namespace requant::mxnet {

/// save_rnn_checkpoint stores a cell's weights gate by gate. This takes those of a variable out of
/// `arrays`, and joins them. Nothing unless all are there.
std::optional<Tensor> TakeGates(const std::string& variable, ArraysByName& arrays);

}  // namespace requant::mxnet
