#pragma once

// What a program needs to run models. It links to librequant_runtime alone, which needs no
// protobuf, ONNX or picture library. So that library lacks Load and Save of model.h.

#include <string>

#include "requant/error.h"
#include "requant/model.h"
#include "requant/session.h"
#include "requant/state.h"
#include "requant/tensor.h"

namespace requant {

/// As Load, for `x-symbol.json` or a checkpoint prefix, float or int8, from requant or from MXNet.
/// An ONNX file is an error of the kind kUnsupported.
Model LoadCheckpoint(const std::string& path, const LoadOptions& options = {});

}  // namespace requant
