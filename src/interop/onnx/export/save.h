#pragma once

#include <string>
#include <vector>

#include "interop/onnx/file/proto.h"
#include "requant/plugin/graph.h"

namespace requant::onnx {

/// Throws for operators without a translation, and names them all.
ModelProto ExportModel(const Model& model);

/// What keeps the file from running well, or from passing ONNX's checker.
std::vector<std::string> ExportWarnings(const Model& model);

/// Returns the files' paths.
std::vector<std::string> SaveModel(const Model& model, const std::string& path);

}  // namespace requant::onnx
