// Chooses a model's format by its path.

#include "io/mxnet/checkpoint.h"
#include "io/mxnet/files.h"
#include "io/onnx/export/save.h"
#include "io/onnx/load.h"
#include "io/output_file.h"
#include "io/text.h"
#include "requant/model.h"
#include "requant/plugin/extend.h"
#include "requant/plugin/format.h"

namespace requant {

Model Load(const std::string& path, const LoadOptions& options) {
  return Model(WithRegisteredPasses(
      HasEnding(path, ".onnx") ? onnx::LoadModel(path, options)
                               : mxnet::LoadCheckpoint(mxnet::FindSymbolFile(path), options)));
}

void CheckSavePath(const std::string& path) {
  if (HasEnding(path, ".onnx")) return CheckWritable(path);
  if (!EndsWith(path, mxnet::kSymbolEnding)) {
    Fail("{}: this ending is not supported by this version. End the name with {} or .onnx", path,
         mxnet::kSymbolEnding);
  }
  mxnet::CheckCheckpointPath(path);
}

std::vector<std::string> Save(const Model& model, const std::string& path) {
  CheckSavePath(path);
  if (HasEnding(path, ".onnx")) return onnx::SaveModel(model.graph(), path);
  return mxnet::SaveCheckpoint(model.graph(), path);
}

}  // namespace requant
