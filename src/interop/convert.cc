#include "requant/convert.h"

#include "format/checkpoint/checkpoint.h"
#include "format/file/input_file.h"
#include "format/file/text.h"
#include "format/symbol/stock_operators.h"
#include "graph_pass/passes.h"
#include "interop/onnx/export/save.h"
#include "interop/sample_shapes.h"

namespace requant {

void CheckCanSave(const Model& model, Target target, const std::string& path) {
  if (HasEnding(path, ".onnx")) return;
  InFile(path, [&] {
    mxnet::RequireWritableNames(model.graph());
    if (target == Target::kMxnet) mxnet::RequireStockHasOperators(Simplify(model.graph()));
  });
}

std::vector<std::string> SaveWarnings(const Model& model, const std::string& path) {
  if (!HasEnding(path, ".onnx")) return {};
  return onnx::ExportWarnings(model);
}

std::optional<std::vector<TensorInfo>> SampleInputs(const Model& model) {
  const auto shapes = SampleShapes(WithImpliedInputShapes(model.graph()));
  if (!shapes) return std::nullopt;
  std::vector<TensorInfo> inputs = model.inputs();
  for (TensorInfo& input : inputs) input.shape = shapes->at(input.name);
  return inputs;
}

}  // namespace requant
