#pragma once

// Quantized files as stock MXNet writes and reads them. Each of its fused operators holds the float
// nodes that it stands for as a subgraph. Errors here leave naming the file to the caller.

#include <string>

#include "format/symbol/symbol_graph.h"

namespace requant::mxnet {

/// The first step of reading. Puts each subgraph in the place of its node, between a dequantize and
/// a quantize if that was quantized, and spells MXNet's other quantized operators as ours.
Symbol Unfuse(const Symbol& symbol);

/// The second, once the parameters are bound. Turns what Unfuse marked into quantized operators.
Graph RestoreInt8(Graph graph);

/// An output is named after its node, so this renames any other operator that has that name.
void YieldToHeads(Symbol& symbol);

/// Marks the nodes that were inside a quantized fused operator, and the rounding of its result.
constexpr const char* kFusedMark = "__requant_fused__";

/// Where MXNet needs another value for an attribute than we do, this one holds ours.
inline std::string OwnAttribute(const std::string& key) { return "__requant_" + key + "__"; }

}  // namespace requant::mxnet
