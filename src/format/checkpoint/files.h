#pragma once

// How the files of a checkpoint are named and found.

#include <optional>
#include <string>
#include <vector>

namespace requant::mxnet {

constexpr const char* kSymbolEnding = "-symbol.json";

/// From the file's own path, or a checkpoint prefix.
std::string FindSymbolFile(const std::string& path);

/// `x-0000.params` for `x-symbol.json`.
std::string FirstEpochPath(const std::string& symbol_path);

/// The `x-NNNN.params` with the highest number.
std::optional<std::string> FindLastEpoch(const std::string& symbol_path);

/// The parameter file that is named after the symbol file. Failing that, all in its folder that are
/// not named after another.
std::vector<std::string> FindParamsFiles(const std::string& symbol_path);

/// Throws unless both files can be written, without harm to another model.
void CheckCheckpointPath(const std::string& symbol_path);

bool IsFile(const std::string& path);

}  // namespace requant::mxnet
