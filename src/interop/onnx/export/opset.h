#pragma once

#include "interop/onnx/file/proto.h"

namespace requant::onnx {

/// Translations write kWrittenOpset. A node that needs a later one gives it in this attribute.
inline constexpr const char* kLeastOpsetNote = "__opset__";

/// Gives the model the least opset that serves all its nodes, and spells the others for that.
void SettleOpset(ModelProto& model);

}  // namespace requant::onnx
