#include "data/folder.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "data/pictures/picture.h"
#include "format/file/input_file.h"
#include "format/file/text.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

namespace fs = std::filesystem;

bool HasAnyEnding(const std::string& name, std::initializer_list<const char*> endings) {
  return std::any_of(endings.begin(), endings.end(),
                     [&](const char* ending) { return HasEnding(name, ending); });
}

bool HasPictureEnding(const std::string& name) {
  return HasAnyEnding(
      name, {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".dib", ".tif", ".tiff"});
}

/// Formats that we do not read, and must not pass over.
bool HasOtherPictureEnding(const std::string& name) {
  return HasAnyEnding(name,
                      {".gif", ".avif", ".heic", ".heif", ".jxl", ".jp2", ".j2k", ".ppm", ".pgm",
                       ".pbm", ".pnm",  ".pam",  ".pfm",  ".tga", ".pcx", ".psd", ".exr", ".qoi",
                       ".dds", ".dcm",  ".ico",  ".icns", ".jpx", ".jpf", ".j2c", ".jxr", ".hif",
                       ".sgi", ".ras",  ".xbm",  ".xpm",  ".cr3", ".raf", ".orf", ".rw2"});
}

/// Empty for what cannot be read, such as a pipe.
std::string SignatureOf(const fs::path& file) {
  try {
    return ReadStart(file, kPictureSignatureBytes);
  } catch (const Error&) {
    return "";
  }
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
    Fail(ErrorKind::kFileAccess, "{}: cannot list it: {}. Check the folder's permissions",
         error.path1().empty() ? folder : error.path1().string(), error.code().message());
  }
  std::sort(files.begin(), files.end());
  FolderContents contents;
  for (const std::string& file : files) {
    std::error_code no_labels;
    const fs::path path = fs::path(folder) / file;
    if (HasPictureEnding(file)) {
      contents.pictures.push_back(file);
    } else if (HasAnyEnding(file, {".npy", ".npz"})) {
      if (!fs::equivalent(path, labels_path, no_labels)) contents.arrays.push_back(file);
    } else if (HasOtherPictureEnding(file) || IsPicture(SignatureOf(path))) {
      contents.pictures.push_back(file);
      contents.doubtful_pictures.push_back(path);
    }
  }
  return contents;
}

std::vector<FolderClasses> ClassesOfSubfolders(const std::string& folder,
                                               const std::vector<std::string>& files) {
  // An empty folder has a place too.
  std::set<std::string> sorted;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    std::error_code broken_link;
    if (!StartsWith(name, ".") && entry->is_directory(broken_link)) sorted.insert(name);
  }
  if (sorted.size() < 2) return {};
  std::map<std::string, int64_t> places;
  std::vector<int64_t> numbers;
  for (const std::string& name : sorted) {
    places[name] = static_cast<int64_t>(numbers.size());
    numbers.push_back(ParseNumber<int32_t>(name).value_or(-1));
  }
  const auto [lowest, highest] = std::minmax_element(numbers.begin(), numbers.end());
  FolderClasses by_number{{}, *highest + 1, /*are_numbered=*/true};
  FolderClasses by_place{{}, static_cast<int64_t>(numbers.size()), /*are_numbered=*/false};
  for (const std::string& file : files) {
    const auto found = places.find(file.substr(0, file.find('/')));
    if (found == places.end()) return {};
    by_place.labels.push_back(found->second);
    by_number.labels.push_back(numbers[found->second]);
  }
  if (*lowest < 0) return {by_place};
  // Where 10 sorts before 2, nothing tells which of the two orders training took.
  if (!std::is_sorted(numbers.begin(), numbers.end())) return {by_number};
  return {by_number, by_place};
}

}  // namespace requant
