#pragma once

#include <string>

#include "requant/model.h"
#include "requant/plugin/graph.h"

namespace requant::onnx {

Model LoadModel(const std::string& path, const LoadOptions& options);

}  // namespace requant::onnx
