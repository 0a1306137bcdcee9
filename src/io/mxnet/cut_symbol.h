#pragma once

#include <string>
#include <vector>

#include "io/mxnet/symbol.h"

namespace requant::mxnet {

/// The attributes of a node that matter at inference, as today's MXNet would write them.
Attrs InferenceAttrs(const SymbolNode& node, int64_t version);

/// Cuts off the inputs that only training reads, and moves the heads to the tensors or nodes named
/// in `outputs`. Without any, it moves those of a training graph to its predictions. The nodes all
/// stay, and need not be known.
void CutSymbol(Symbol& symbol, const std::vector<std::string>& outputs);

}  // namespace requant::mxnet
