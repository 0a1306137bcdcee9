// Constants, copies and branches.

#include "interop/onnx/file/reader.h"
#include "interop/onnx/import/node_import.h"

namespace requant::onnx {
namespace {

using GraphAttribute = std::shared_ptr<const GraphProto>;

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

void Identity(NodeImport& node) { node.SetOutput(0, node.input(0)); }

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

void If(NodeImport& node) {
  const GraphAttribute branches[] = {node.RequireAttr<GraphAttribute>("then_branch"),
                                     node.RequireAttr<GraphAttribute>("else_branch")};
  for (const GraphAttribute& branch : branches) {
    if (static_cast<int>(branch->outputs.size()) != node.num_outputs()) {
      Fail("it has {} outputs, but a branch gives {}", node.num_outputs(), branch->outputs.size());
    }
  }
  Edges inputs{node.input(0)};
  if (node.constant(inputs[0])) {
    const Edges outputs = node.EmitGraph(*branches[node.RequireScalar(0) != 0 ? 0 : 1]);
    for (int index = 0; index < node.num_outputs(); ++index) node.SetOutput(index, outputs[index]);
    return;
  }
  for (const GraphAttribute& branch : branches) {
    for (const Edge output : node.EmitGraph(*branch)) inputs.push_back(output);
  }
  node.Return("_requant_if", inputs, {{"num_outputs", node.num_outputs()}});
}

const ImportTable kStructureImports{
    {"Constant", Constant}, {"Identity", Identity}, {"Dropout", Dropout}, {"If", If}};

}  // namespace
}  // namespace requant::onnx
