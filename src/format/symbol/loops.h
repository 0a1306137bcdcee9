#pragma once

#include "format/symbol/symbol.h"
#include "requant/model.h"

namespace requant::mxnet {

/// Writes out each `_foreach` step by step. Its length must follow from the shapes of the inputs,
/// as the symbol declares them or `options` gives them.
Symbol UnrollLoops(Symbol symbol, const LoadOptions& options);

}  // namespace requant::mxnet
