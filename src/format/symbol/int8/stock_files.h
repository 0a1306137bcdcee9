#pragma once

// Quantized files as stock MXNet writes and reads them. Each of its fused operators holds the float
// nodes that it stands for as a subgraph. Errors here leave naming the file to the caller.

#include <set>
#include <string>
#include <vector>

#include "format/symbol/symbol_graph.h"

namespace requant::mxnet {

/// The first step of reading. Puts each subgraph in the place of its node, between a dequantize and
/// a quantize if that was quantized, and spells MXNet's other quantized operators as ours. What was
/// inside a quantized one, and the conversions around it, become `int8_nodes`.
Symbol Unfuse(const Symbol& symbol);

/// The second, once the parameters are bound. Turns those nodes into quantized operators.
Graph RestoreInt8(Graph graph, const std::set<std::string>& int8_nodes);

/// An output is named after its node, so this renames any other operator that has that name.
void YieldToHeads(Symbol& symbol);

/// Adds these nodes to the symbol's `int8_nodes`, and renames those that share a name with one.
void NoteInt8Nodes(Symbol& symbol, const std::vector<int>& ids);

/// Where MXNet needs another value for an attribute than we do, this one holds ours.
inline std::string OwnAttribute(const std::string& key) { return "__requant_" + key + "__"; }

}  // namespace requant::mxnet
