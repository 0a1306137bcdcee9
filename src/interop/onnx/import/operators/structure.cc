// Constants and copies.

#include "interop/onnx/file/reader.h"
#include "interop/onnx/import/node_import.h"

namespace requant::onnx {
namespace {

template <class T>
std::optional<Tensor> Numbers(NodeImport& node, const std::string& name) {
  if (const auto one = node.attr<T>(name)) return Tensor(Shape(), std::vector{*one});
  const auto list = node.attr<std::vector<T>>(name + "s");
  if (!list) return std::nullopt;
  return Tensor({static_cast<int64_t>(list->size())}, *list);
}

void Constant(NodeImport& node) {
  if (const auto cause = node.attr<std::string>(kUnreadableNote)) Fail("{}", *cause);
  std::optional<Tensor> value = node.attr<Tensor>("value");
  if (!value) value = Numbers<float>(node, "value_float");
  if (!value) value = Numbers<int64_t>(node, "value_int");
  if (!value) Fail("only a dense tensor of numbers is supported as its value");
  node.SetOutput(0, node.Constant(*value));
}

void Identity(NodeImport& node) { node.SetOutput(0, node.InputValue(0)); }

void Dropout(NodeImport& node) {
  node.Ignore({"ratio", "seed"});
  if (node.has_input(2) && node.RequireScalar(2) != 0) {
    Fail("training mode is not supported. Export the model for inference");
  }
  node.SetOutput(0, node.input(0));
  if (!node.needs_output(1)) return;
  const Edge kept = node.Scalar(1, node.opset() < 10 ? DType::kFloat32 : DType::kBool);
  node.SetOutput(1, node.EmitOnnx("Expand", {kept, node.EmitOnnx("Shape", {node.input(0)})}));
}

const ImportTable kStructureImports{
    {"Constant", Constant}, {"Identity", Identity}, {"Dropout", Dropout}};

}  // namespace
}  // namespace requant::onnx
