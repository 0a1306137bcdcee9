#include "interop/onnx/file/external_data.h"

#include <algorithm>
#include <filesystem>

#include "format/file/input_file.h"
#include "format/file/text.h"

namespace requant::onnx {
namespace {

namespace fs = std::filesystem;

fs::path Resolved(const fs::path& path) {
  std::error_code error;
  fs::path resolved = fs::weakly_canonical(fs::absolute(path), error);
  if (error) Fail("cannot follow the path '{}': {}", path.string(), error.message());
  return resolved;
}

bool IsBelow(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
         folder.end();
}

/// The caches of Hugging Face and DVC name a file by a hash of its contents alone. Other programs
/// keep secrets under a hash with an ending. git-annex gives each file a folder of the same name.
bool IsCacheEntry(const fs::path& file) {
  constexpr size_t kLeastDigits = 30;  // DVC moves two of MD5's into the folder's name.
  const std::string name = file.filename();
  return name.size() >= kLeastDigits &&
         (name.find_first_not_of("0123456789abcdef") == std::string::npos ||
          file.parent_path().filename() == name);
}

/// A model must not be able to read the user's other files, not even by a link that came with it.
/// So a link may lead out of its folder only into a cache, or to where the model itself leads.
std::string DataPath(const fs::path& model, const fs::path& location) {
  // The system would read such a path only up to there, and so not the one that is checked.
  if (location.native().find('\0') != std::string::npos) {
    Fail("the path of its data holds a zero byte. Save the model again");
  }
  const fs::path file = model.parent_path() / location;
  const fs::path target = Resolved(file);
  const fs::path folder = Resolved(fs::absolute(model).parent_path());
  const bool climbs = std::find(location.begin(), location.end(), "..") != location.end();
  const bool is_link_into_cache =
      IsBelow(Resolved(fs::absolute(file).parent_path()), folder) && IsCacheEntry(target);
  const bool follows_model = !climbs && IsBelow(target, Resolved(model).parent_path());
  if (location.empty() || location.is_absolute() ||
      !(IsBelow(target, folder) || is_link_into_cache || follows_model)) {
    Fail("its data is at '{}', which is not in the model's folder. Save the model again",
         location.string());
  }
  return file.string();
}

}  // namespace

Tensor ReadExternalTensor(const std::string& model_path,
                          const std::map<std::string, std::string>& entries, DType dtype,
                          const Shape& shape) {
  const auto number = [&](const std::string& key, uint64_t otherwise) {
    const auto found = entries.find(key);
    if (found == entries.end()) return otherwise;
    const std::optional<uint64_t> value = ParseNumber<uint64_t>(found->second);
    if (!value) Fail("the {} of its data is '{}', which is no number", key, found->second);
    return *value;
  };
  const uint64_t bytes = shape.size() * SizeOf(dtype);
  if (number("length", bytes) != bytes) {
    Fail("its data has {} bytes, but {} {} takes {}", number("length", 0), dtype, shape, bytes);
  }
  const auto location = entries.find("location");
  InputFile file(DataPath(model_path, location != entries.end() ? location->second : ""));
  file.Seek(number("offset", 0));
  return file.ReadTensor(dtype, shape);
}

}  // namespace requant::onnx
