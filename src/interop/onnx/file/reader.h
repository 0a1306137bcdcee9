#pragma once

#include <string>

#include "interop/onnx/file/proto.h"

namespace requant::onnx {

/// An initializer that cannot be read becomes a Constant node with this attribute, which says why.
inline constexpr const char* kUnreadableNote = "__unreadable__";

/// Reads a model and its external data. Tensors of 16-bit floats become float32, and calls of the
/// model's own functions are replaced by their bodies. Errors do not name the model's file.
ModelProto ReadModel(const std::string& path);

}  // namespace requant::onnx
