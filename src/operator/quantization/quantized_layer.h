#pragma once

#include <functional>
#include <string>

#include "requant/plugin/op.h"

namespace requant {

/// For Op::family: the quantized twin of a float layer that is registered already. Also registers
/// its fused form under `fused_name`.
std::function<void(Op&)> QuantizedLayer(const std::string& float_op, const std::string& fused_name);

/// For Op::family: the twin of a fully connected layer for data with a range for each row. It gives
/// floats.
std::function<void(Op&)> RowLayer(const std::string& float_op);

}  // namespace requant
