// What scikit-learn's exporter puts around a perceptron, from the domain ai.onnx.ml.

#include "interop/onnx/import/operators/lists.h"

namespace requant::onnx {
namespace {

void Scaler(NodeImport& node) {
  Edge data = node.EmitOnnx("CastLike", {node.input(0), node.Scalar(0)});
  for (const auto& [name, op] : {std::pair{"offset", "Sub"}, {"scale", "Mul"}}) {
    const auto values = node.attr<std::vector<float>>(name, {});
    const auto count = static_cast<int64_t>(values.size());
    if (count > 0) data = node.EmitOnnx(op, {data, node.Constant(Tensor({count}, values))});
  }
  node.SetOutput(0, data);
}

void ArrayFeatureExtractor(NodeImport& node) {
  Edge data = node.input(0);
  if (node.RequireRank(data) == 1) data = node.Emit("expand_dims", {data}, {{"axis", 0}});
  node.Return("take", {data, AsList(node, node.input(1))}, {{"axis", -1}, {"mode", "raise"}});
}

/// Gives the scores as they are, in the order of the labels.
void ZipMap(NodeImport& node) {
  node.Ignore({"classlabels_int64s", "classlabels_strings"});
  node.SetOutput(0, node.input(0));
}

const ImportTable kScikitLearnImports{{"ai.onnx.ml.Scaler", Scaler},
                                      {"ai.onnx.ml.ArrayFeatureExtractor", ArrayFeatureExtractor},
                                      {"ai.onnx.ml.ZipMap", ZipMap}};

}  // namespace
}  // namespace requant::onnx
