#pragma once

// Ranges that are taken at run time, one for each row. They need no calibration, and a row's result
// depends on no other row: so neither on its batch, nor on padding.

#include <optional>

#include "requant/plugin/op_attrs.h"

namespace requant {

/// On a float operator: its twin with ranges by row, as for FQuantizedOp. A twin with no more
/// outputs than the node gives floats.
struct FByRowsOp {
  using Type = std::function<std::optional<Node>(const Node&)>;
};

/// On such a twin: the attributes of the `_requant_quantize_rows` that an input goes through, or
/// nothing if the input has a quantizer of the usual kind, or none.
struct FRowQuantizer {
  using Type = std::function<std::optional<Attrs>(const Node&, int input)>;
};

}  // namespace requant
