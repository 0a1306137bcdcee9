#pragma once

#include "format/symbol/symbol.h"
#include "requant/model.h"

namespace requant::mxnet {

/// Gives MXNet's _while_loop, _cond and _foreach our own form. A _foreach is written out step by
/// step if its length follows from the shapes of the inputs, as the symbol declares them or
/// `options` gives them.
Symbol TranslateControlFlow(Symbol symbol, const LoadOptions& options);

}  // namespace requant::mxnet
