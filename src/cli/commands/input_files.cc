#include "commands/input_files.h"

#include <fmt/core.h>

#include <filesystem>

#include "commands/model_files.h"
#include "output/text.h"
#include "requant/error.h"

namespace requant::cli {
namespace {

struct InputFile {
  std::string name;  ///< Empty if the flag gives none.
  std::string path;
};

InputFile SplitNameAndPath(const std::string& word) {
  const size_t equals = word.find('=');
  // A path may hold an equals sign too.
  std::error_code unreadable;
  if (equals == std::string::npos || std::filesystem::exists(word, unreadable)) return {"", word};
  return {word.substr(0, equals), word.substr(equals + 1)};
}

/// The arrays that one file gives, under the names of their inputs as far as those are known.
std::vector<NamedTensor> ReadInputFile(const InputFile& file) {
  std::vector<NamedTensor> arrays = LoadArrays(file.path);
  // numpy.savez makes up "arr_0" for an array without a name.
  if (arrays.size() == 1 && (!file.name.empty() || arrays[0].name == "arr_0")) {
    arrays[0].name = file.name;
  }
  if (file.name.empty()) return arrays;
  for (const NamedTensor& array : arrays) {
    if (array.name == file.name) return {array};
  }
  throw Error(fmt::format("'{}' holds {}, and none is named '{}'", file.path,
                          Counted(static_cast<int64_t>(arrays.size()), "array"), file.name));
}

}  // namespace

Feed ReadInputs(const Arguments& args) {
  Feed feed;
  for (const std::string& word : args.inputs) {
    const InputFile file = SplitNameAndPath(word);
    if (IsSameFile(file.path, args.output)) {
      throw UsageError(
          fmt::format("-o would overwrite the input '{}'. Choose another name", file.path));
    }
    for (const auto& [name, tensor] : ReadInputFile(file)) {
      if (name.empty() && args.inputs.size() > 1) {
        throw UsageError(fmt::format("each of several inputs needs a name, as in NAME={}", word));
      }
      if (!feed.emplace(name, tensor).second) {
        throw UsageError(fmt::format("--input gives '{}' twice", name));
      }
    }
  }
  return feed;
}

ShapesByName WithShapesOf(const Feed& feed, ShapesByName shapes) {
  if (shapes.count("") != 0) return shapes;
  for (const auto& [name, tensor] : feed) {
    if (!name.empty()) shapes.emplace(name, tensor.shape());
  }
  return shapes;
}

}  // namespace requant::cli
