#pragma once

// What loading does for every format.

#include <string>

#include "requant/model.h"

namespace requant {

/// From the file's own path, or a checkpoint prefix.
std::string FindModelFile(const std::string& path);

bool IsOnnxFile(const std::string& file);

/// Checks the cut that `options` asked for, and runs the plugins' passes.
Model FinishLoading(const Model& model, const std::string& file, const LoadOptions& options);

}  // namespace requant
