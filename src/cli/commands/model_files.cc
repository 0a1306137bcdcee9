#include "commands/model_files.h"

#include <fmt/core.h>
#include <strings.h>

#include <cstring>
#include <filesystem>
#include <vector>

#include "output/text.h"
#include "requant/error.h"

namespace requant::cli {
namespace {

/// "x" for "x-symbol.json", "x.json" and "x".
std::string CheckpointPrefix(const std::string& path) {
  for (const char* ending : {"-symbol.json", ".json"}) {
    if (path.size() < std::strlen(ending)) continue;
    const size_t start = path.size() - std::strlen(ending);
    if (strcasecmp(&path[start], ending) == 0) return path.substr(0, start);
  }
  return path;
}

/// The files that a model may be read from or written to.
std::vector<std::string> FilesOf(const ModelFiles& files) {
  if (files.path.empty()) return {};
  if (IsOnnxPath(files.path)) return {files.path, files.path + ".data"};
  const std::string prefix = CheckpointPrefix(files.path);
  return {files.path == prefix ? prefix + "-symbol.json" : files.path,
          files.params.empty() ? prefix + "-0000.params" : files.params};
}

/// Also for files that are yet to be written.
bool IsSamePlace(const std::string& a, const std::string& b) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::path first = fs::weakly_canonical(fs::absolute(a, error), error);
  return !first.empty() && first == fs::weakly_canonical(fs::absolute(b, error), error);
}

}  // namespace

bool HasExtension(const std::string& path, const char* extension) {
  return strcasecmp(std::filesystem::path(path).extension().c_str(), extension) == 0;
}

bool IsOnnxPath(const std::string& path) { return HasExtension(path, ".onnx"); }

Model LoadModel(const ModelFiles& files, const ShapesByName& shapes, Parameters parameters) {
  LoadOptions options;
  options.params = files.params;
  options.outputs = files.outputs;
  options.allow_missing_params = parameters == Parameters::kOptional;
  if (const auto unnamed = shapes.find(""); unnamed != shapes.end()) {
    const std::string name = OnlyInput(Load(files.path, options), "--shape");
    options.shapes = {{name, unnamed->second}};
  } else {
    options.shapes = shapes;
  }
  return Load(files.path, options);
}

std::string OnlyInput(const Model& model, const std::string& flag) {
  std::vector<std::string> names;
  for (const TensorInfo& input : model.inputs()) names.push_back(input.name);
  if (names.empty()) throw Error(fmt::format("the model has no input, so {} does not apply", flag));
  if (names.size() > 1) {
    throw Error(fmt::format("the model has {} inputs ({}). Say which is meant, as in {} {}=...",
                            names.size(), JoinFirstFew(names), flag, names.front()));
  }
  return names.front();
}

void CheckModelOutput(const std::string& output, const ModelFiles& input) {
  for (const std::string& written : FilesOf({output, ""})) {
    for (const std::string& read : FilesOf(input)) {
      if (!IsSameFile(written, read)) continue;
      throw UsageError(
          fmt::format("-o {} would overwrite the input '{}'. Choose another name", output, read));
    }
  }
  CheckSavePath(output);
}

void RequireNoInput(const std::string& output, const Arguments& args) {
  std::vector<std::string> inputs = FilesOf(args.model);
  inputs.insert(inputs.end(), {args.model.path, args.data_path, args.check_path, args.data.labels});
  for (const std::string& input : inputs) {
    if (IsSameFile(output, input)) throw UsageError(output + " is an input. Write to another file");
  }
}

void RequireNoOtherOutput(const std::string& output, const Arguments& args) {
  std::vector<std::string> others = FilesOf({args.output, ""});
  if (!args.report.empty()) others.push_back(args.report);
  for (const std::string& other : others) {
    if (IsSamePlace(output, other))
      throw UsageError(output + " would be written twice. Give each output a name of its own");
  }
}

bool IsSameFile(const std::string& a, const std::string& b) {
  std::error_code missing;
  return std::filesystem::equivalent(a, b, missing);
}

}  // namespace requant::cli
