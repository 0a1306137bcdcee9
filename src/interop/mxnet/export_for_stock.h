#pragma once

#include "format/symbol/symbol_graph.h"

namespace requant::mxnet {

/// Takes a graph that was quantized for the target mxnet.
ExportedGraph ExportForStock(const Graph& graph);

}  // namespace requant::mxnet
