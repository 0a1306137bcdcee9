// Chooses a model's format by its path.

#include "format/checkpoint/checkpoint.h"
#include "format/checkpoint/files.h"
#include "format/file/input_file.h"
#include "format/file/output_file.h"
#include "format/file/text.h"
#include "format/output_names.h"
#include "interop/onnx/export/save.h"
#include "interop/onnx/import/load.h"
#include "requant/model.h"
#include "requant/plugin/extend.h"
#include "requant/plugin/format.h"

namespace requant {

Model Load(const std::string& path, const LoadOptions& options) {
  const std::string file = HasEnding(path, ".onnx") ? path : mxnet::FindSymbolFile(path);
  // ONNX begins with the tag of its version, and JSON with no control character.
  const bool is_onnx = HasEnding(file, ".onnx") || ReadStart(file, 1) == "\x08";
  const Model model =
      is_onnx ? onnx::LoadModel(file, options) : mxnet::LoadCheckpoint(file, options);
  if (!options.outputs.empty()) InFile(file, [&] { RefuseEqualizedOutputs(model); });
  return {WithRegisteredPasses(model.graph()), model.metadata()};
}

void CheckSavePath(const std::string& path) {
  if (HasEnding(path, ".onnx")) return CheckWritable(path);
  if (!HasEnding(path, mxnet::kSymbolEnding)) {
    Fail("{}: this ending is not supported by this version. End the name with {} or .onnx", path,
         mxnet::kSymbolEnding);
  }
  mxnet::CheckCheckpointPath(path);
}

std::vector<std::string> Save(const Model& model, const std::string& path) {
  CheckSavePath(path);
  if (HasEnding(path, ".onnx")) return onnx::SaveModel(model, path);
  return mxnet::SaveCheckpoint(model, path);
}

}  // namespace requant
