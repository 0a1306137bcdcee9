#pragma once

#include <string>
#include <vector>

namespace requant {

/// Sorted paths relative to the folder, by the kind that their endings show.
struct FolderContents {
  std::vector<std::string> pictures;
  std::vector<std::string> arrays;
};

/// Includes subfolders. Leaves out hidden names, and the file at `labels_path`.
FolderContents ListDataFolder(const std::string& folder, const std::string& labels_path);

}  // namespace requant
