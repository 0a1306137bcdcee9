#pragma once

#include <functional>
#include <string>

#include "requant/plugin/op.h"

namespace requant {

/// For Op::family: the quantized twin of a float layer that is registered already. Also registers
/// its fused form under `fused_name`.
std::function<void(Op&)> QuantizedLayer(const std::string& float_op, const std::string& fused_name);

}  // namespace requant
