#pragma once

#include <string>
#include <vector>

#include "interop/onnx/file/proto.h"

namespace requant::onnx {

/// Protobuf cannot hold 2 GiB. This leaves room for the graph.
inline constexpr size_t kMostInlineBytes = size_t{1900} << 20;

/// Writes the model whole or not at all. If its initializers have more than `most_inline_bytes`,
/// the large ones go into `path` + ".data". Returns the files' paths.
std::vector<std::string> WriteModel(const ModelProto& model, const std::string& path,
                                    size_t most_inline_bytes = kMostInlineBytes);

}  // namespace requant::onnx
