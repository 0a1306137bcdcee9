#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace requant {

/// Sorted paths relative to the folder, by the kind that their endings show, or else their
/// contents.
struct FolderContents {
  std::vector<std::string> pictures;
  std::vector<std::string> arrays;
  /// The whole paths of the pictures whose endings do not promise a format that we read.
  std::vector<std::string> doubtful_pictures;
};

/// Includes subfolders. Leaves out hidden names, and the file at `labels_path`.
FolderContents ListDataFolder(const std::string& folder, const std::string& labels_path);

/// What a folder says of its files if it has a subfolder for each class.
struct FolderClasses {
  std::vector<int64_t> labels;  ///< For each file.
  int64_t count = 0;            ///< One more than the highest number of a subfolder.
  /// Whether the subfolders' names are their numbers. Otherwise those count them in sorted order.
  bool are_numbered = false;

  /// Only numbers can say which of a model's classes are left out.
  bool Fit(int64_t model_classes) const {
    return are_numbered ? count <= model_classes : count == model_classes;
  }
};

/// The ways to read them, the likelier first. None unless there are several subfolders, and each
/// file lies in one.
std::vector<FolderClasses> ClassesOfSubfolders(const std::string& folder,
                                               const std::vector<std::string>& files);

}  // namespace requant
