#pragma once

// A checkpoint is a symbol file and its parameter file.

#include <string>
#include <vector>

#include "requant/model.h"
#include "requant/plugin/graph.h"

namespace requant::mxnet {

Graph LoadCheckpoint(const std::string& symbol_path, const LoadOptions& options);

/// Returns the paths of the symbol file and the parameter file.
std::vector<std::string> SaveCheckpoint(const Graph& graph, const std::string& symbol_path);

}  // namespace requant::mxnet
