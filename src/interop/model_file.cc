// Chooses a model's format by its path.

#include "interop/model_file.h"

#include "format/checkpoint/checkpoint.h"
#include "format/checkpoint/files.h"
#include "format/file/output_file.h"
#include "format/file/text.h"
#include "format/model_loading.h"
#include "interop/mxnet/export_for_stock.h"
#include "interop/onnx/export/save.h"
#include "interop/onnx/import/load.h"
#include "requant/plugin/format.h"
#include "requant/runtime.h"

namespace requant {

Model Load(const std::string& path, const LoadOptions& options) {
  const std::string file = FindModelFile(path);
  if (!IsOnnxFile(file)) return LoadCheckpoint(path, options);
  return FinishLoading(onnx::LoadModel(file, options), file, options);
}

void CheckSavePath(const std::string& path) {
  if (HasEnding(path, ".onnx")) return CheckWritable(path);
  if (!HasEnding(path, mxnet::kSymbolEnding)) {
    Fail(ErrorKind::kInvalidOption,
         "{}: this ending is not supported by this version. End the name with {} or .onnx", path,
         mxnet::kSymbolEnding);
  }
  mxnet::CheckCheckpointPath(path);
}

std::vector<std::string> WriteModelFiles(const Model& model, const std::string& path) {
  CheckSavePath(path);
  if (HasEnding(path, ".onnx")) return onnx::SaveModel(model, path);
  const bool is_for_stock = model.metadata().target == Target::kMxnet;
  return mxnet::SaveCheckpoint(model, path,
                               is_for_stock ? mxnet::ExportForStock : mxnet::ExportGraph);
}

}  // namespace requant
