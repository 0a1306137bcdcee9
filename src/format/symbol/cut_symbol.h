#pragma once

#include <string>
#include <vector>

#include "format/symbol/symbol.h"

namespace requant::mxnet {

/// The attributes of a node that matter at inference, as today's MXNet would write them.
Attrs InferenceAttrs(const SymbolNode& node, int64_t version);

/// Where a symbol is to end.
struct Ends {
  /// Tensors or nodes. Without any, a training graph ends at its predictions.
  std::vector<std::string> outputs = {};
  /// As in MXNet's predict library: a name is first of all a node's, and heads that can be computed
  /// stay, since the caller asks for them by their places.
  bool as_in_predictor = false;
};

/// Cuts off the inputs that only training reads, and moves the heads. The nodes all stay, and need
/// not be known.
void CutSymbol(Symbol& symbol, const Ends& ends);

}  // namespace requant::mxnet
