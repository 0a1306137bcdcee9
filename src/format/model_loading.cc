#include "format/model_loading.h"

#include "format/checkpoint/checkpoint.h"
#include "format/checkpoint/files.h"
#include "format/file/input_file.h"
#include "format/file/text.h"
#include "format/output_names.h"
#include "requant/plugin/extend.h"
#include "requant/runtime.h"

namespace requant {

std::string FindModelFile(const std::string& path) {
  return HasEnding(path, ".onnx") ? path : mxnet::FindSymbolFile(path);
}

bool IsOnnxFile(const std::string& file) {
  // ONNX begins with the tag of its version, and JSON with no control character.
  return HasEnding(file, ".onnx") || ReadStart(file, 1) == "\x08";
}

Model FinishLoading(const Model& model, const std::string& file, const LoadOptions& options) {
  if (!options.outputs.empty()) {
    WithErrorKind(ErrorKind::kInvalidOption,
                  [&] { InFile(file, [&] { RefuseEqualizedOutputs(model); }); });
  }
  return {WithRegisteredPasses(model.graph()), model.metadata()};
}

Model LoadCheckpoint(const std::string& path, const LoadOptions& options) {
  const std::string file = FindModelFile(path);
  if (IsOnnxFile(file)) {
    Fail(ErrorKind::kUnsupported,
         "{}: this is an ONNX file, which the runtime library does not read. Convert it to "
         "NAME-symbol.json, or link to librequant and call Load",
         file);
  }
  const Model model =
      WithErrorKind(ErrorKind::kInvalidFile, [&] { return mxnet::ReadCheckpoint(file, options); });
  return FinishLoading(model, file, options);
}

}  // namespace requant
