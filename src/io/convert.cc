#include "requant/convert.h"

#include "io/onnx/export/save.h"
#include "io/sample_shapes.h"
#include "io/text.h"

namespace requant {

std::vector<std::string> SaveWarnings(const Model& model, const std::string& path) {
  if (!HasEnding(path, ".onnx")) return {};
  return onnx::ExportWarnings(model.graph());
}

std::optional<std::vector<TensorInfo>> SampleInputs(const Model& model) {
  const auto shapes = SampleShapes(WithImpliedInputShapes(model.graph()));
  if (!shapes) return std::nullopt;
  std::vector<TensorInfo> inputs = model.inputs();
  for (TensorInfo& input : inputs) input.shape = shapes->at(input.name);
  return inputs;
}

}  // namespace requant
