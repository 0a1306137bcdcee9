#pragma once

// Renames files that belong together, such as a model's two, in what a reader sees as one step.

#include <filesystem>
#include <vector>

namespace requant {

/// Two paths in one folder.
struct Rename {
  std::filesystem::path from;
  std::filesystem::path to;
};

/// Whenever the process dies, the names lead to all the old files or to all the new ones. Only on a
/// file system without links is there a moment in which the last name, by which readers find the
/// others, is missing. Throws std::filesystem::filesystem_error.
void RenameJointly(const std::vector<Rename>& renames);

/// The absolute path with links followed, but for a last one that a killed RenameJointly has left.
std::filesystem::path FileToReplace(const std::filesystem::path& path, std::error_code& error);

/// Returns 0, or the value of errno.
int SyncToDisk(const std::filesystem::path& path);

}  // namespace requant
