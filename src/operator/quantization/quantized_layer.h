#pragma once

#include <functional>
#include <string>

#include "requant/plugin/op.h"

namespace requant {

/// For Op::family: the quantized form of a float layer that is registered already. Also registers
/// its fused form under `fused_name`.
std::function<void(Op&)> QuantizedLayer(const std::string& float_op, const std::string& fused_name);

/// For Op::family: the form of a layer with one tap for data with a range for each row or pixel. It
/// gives floats.
std::function<void(Op&)> RowLayer(const std::string& float_op);

/// For Op::family: the form of a layer for int16 data. It gives floats.
std::function<void(Op&)> Int16Layer(const std::string& float_op);

/// That form of a float node, without inputs, if it has one.
std::optional<Node> Int16FormOf(const Node& node);

}  // namespace requant
