#include "io/data/folder.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "io/text.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

namespace fs = std::filesystem;

bool HasAnyEnding(const std::string& name, std::initializer_list<const char*> endings) {
  return std::any_of(endings.begin(), endings.end(),
                     [&](const char* ending) { return HasEnding(name, ending); });
}

/// Adds the files under `root / folder`. Links are followed, but each folder is entered once.
void Walk(const fs::path& root, const fs::path& folder, std::set<fs::path>& entered,
          std::vector<std::string>& files) {
  if (!entered.insert(fs::canonical(root / folder)).second) return;
  std::set<fs::path> subfolders;
  for (const fs::directory_entry& entry : fs::directory_iterator(root / folder)) {
    const fs::path name = entry.path().filename();
    if (StartsWith(name.native(), ".")) continue;
    std::error_code broken_link;
    if (entry.is_directory(broken_link)) {
      subfolders.insert(folder / name);
    } else {
      files.push_back(folder / name);
    }
  }
  for (const fs::path& subfolder : subfolders) Walk(root, subfolder, entered, files);
}

}  // namespace

FolderContents ListDataFolder(const std::string& folder, const std::string& labels_path) {
  std::vector<std::string> files;
  try {
    std::set<fs::path> entered;
    Walk(folder, "", entered, files);
  } catch (const fs::filesystem_error& error) {
    Fail("{}: cannot list it: {}. Check the folder's permissions",
         error.path1().empty() ? folder : error.path1().string(), error.code().message());
  }
  std::sort(files.begin(), files.end());
  FolderContents contents;
  for (const std::string& file : files) {
    std::error_code no_labels;
    if (HasAnyEnding(file, {".jpg", ".jpeg", ".jpe", ".jfif", ".png"})) {
      contents.pictures.push_back(file);
    } else if (HasAnyEnding(file, {".npy", ".npz"}) &&
               !fs::equivalent(fs::path(folder) / file, labels_path, no_labels)) {
      contents.arrays.push_back(file);
    }
  }
  return contents;
}

}  // namespace requant
