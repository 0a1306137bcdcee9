#include <fmt/core.h>

#include <filesystem>
#include <utility>

#include "commands/commands.h"
#include "commands/model_files.h"
#include "output/describe.h"
#include "requant/calibration.h"
#include "requant/checked_data.h"
#include "requant/error.h"
#include "requant/session.h"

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

/// The empty name stands for the model's only input.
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

/// Naming a variable's shape makes it an input, even where it feeds a layer's weight.
ShapesByName WithShapesOf(const Feed& feed, ShapesByName shapes) {
  if (shapes.count("") != 0) return shapes;
  for (const auto& [name, tensor] : feed) {
    if (!name.empty()) shapes.emplace(name, tensor.shape());
  }
  return shapes;
}

std::vector<std::string> WarningsFor(const Model& model, const Feed& feed) {
  const auto data = OpenData({{feed, {}, ""}});
  CheckedData checked(*data, {model});
  checked.Next();
  return checked.warnings();
}

}  // namespace

Report RunCommand(const Arguments& args) {
  if (!HasExtension(args.output, ".npz")) {
    throw UsageError(fmt::format("run writes an .npz, but -o names '{}'", args.output));
  }
  RequireNoInput(args.output, args);
  CheckCalibrationPath(args.output);  // Statistics are an .npz too.
  Feed feed = ReadInputs(args);
  Model model = LoadModel(args.model, WithShapesOf(feed, args.shapes));
  if (feed.count("") != 0) feed = {{OnlyInput(model, "--input"), feed.at("")}};

  const std::vector<std::string> warnings = WarningsFor(model, feed);
  const std::vector<NamedTensor> outputs = Session(std::move(model), args.session).Run(feed);
  PrintWarnings(warnings);
  SaveArrays(outputs, args.output);

  std::vector<TensorInfo> infos;
  infos.reserve(outputs.size());
  for (const auto& [name, tensor] : outputs) {
    infos.push_back({name, tensor.dtype(), tensor.shape()});
  }
  Rows rows = TensorRows("output", infos);
  rows.push_back({"wrote", args.output});
  return {Table(rows, "<<"),
          Json::object({{"files", std::vector{args.output}}, {"outputs", TensorsJson(infos)}})};
}

}  // namespace requant::cli
