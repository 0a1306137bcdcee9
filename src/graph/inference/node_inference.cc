#include "graph/inference/node_inference.h"

#include "graph/node_error.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op.h"

namespace requant {
namespace {

template <class Attr, class Inputs>
auto CallRule(const Node& node, Inputs& inputs) {
  const auto* infer = AttrOf<Attr>(node);
  if (infer == nullptr) Fail("the operator was registered without shape or type inference");
  auto outputs = (*infer)(node, inputs);
  if (static_cast<int>(outputs.size()) != node.num_outputs) {
    Fail("the operator names {} outputs, but infers {}", node.num_outputs, outputs.size());
  }
  return outputs;
}

}  // namespace

const Shape& InputShapes::operator[](int input) const {
  if (HasOpen(symbolic(input))) throw UnknownShape();
  return *shapes_[input];
}

const Shape& InputShapes::symbolic(int input) const {
  if (!known(input)) throw UnknownShape();
  return *shapes_[input];
}

Shape InputShapes::symbolic(int input, int usual_rank) const {
  return known(input) ? *shapes_[input] : Shape::Filled(usual_rank, kUnknownExtent);
}

const Tensor& InputShapes::value(int input) const {
  if (values_ == nullptr || !(*values_)[input].has_data()) throw UnknownValue{input};
  return (*values_)[input];
}

const Tensor* InputShapes::optional_value(int input) const {
  const bool waits_for_run = partial_values_ == nullptr;
  return waits_for_run || (*values_)[input].has_data() ? &value(input) : nullptr;
}

Tensor InputShapes::symbolic_value(int input) const {
  if (const Tensor* whole = optional_value(input)) return *whole;
  if ((*partial_values_)[input].has_data()) return (*partial_values_)[input];
  constexpr int64_t kLongestList = 65536;
  const Shape& shape = (*this)[input];
  if (shape.size() > kLongestList) throw UnknownValue{input};
  return {shape, std::vector(shape.size(), kUnknownExtent)};
}

void InputShapes::Expect(int input, const Shape& shape) {
  std::optional<Shape>& own = shapes_[input];
  if (!own) own = shape;
  if (MustDiffer(*own, shape)) {
    const Names names = node_.op->InputNames(node_);
    const std::string reason =
        input > 0 && known(0) ? Format(" for {} {}", names[0], *shapes_[0]) : "";
    Fail(
        "{} is {}, but must be {}{}. Check the input's shape, and that the parameter file is this "
        "model's",
        names[input], *own, shape, reason);
  }
  for (int axis = 0; axis < shape.rank(); ++axis) {
    (*own)[axis] = MergeExtents((*own)[axis], shape[axis]);
  }
}

DTypes InferNodeTypes(const Node& node, const DTypes& inputs) {
  return AtNode(node, [&] { return CallRule<FInferType>(node, inputs); });
}

Shapes InferNodeShapes(const Node& node, InputShapes& inputs) {
  return AtNode(node, [&] {
    // Counting throws for a shape that is negative or too large, so a rule need not expect one.
    for (int input = 0; input < inputs.size(); ++input) CountElements(inputs.symbolic(input, 0));
    Shapes outputs = CallRule<FInferShape>(node, inputs);
    for (const Shape& shape : outputs) CountElements(shape);
    return outputs;
  });
}

std::vector<Tensor> InferOutputs(const Node& node, const std::vector<Tensor>& inputs) {
  DTypes in_types;
  std::vector<std::optional<Shape>> in_shapes;
  in_types.reserve(inputs.size());
  in_shapes.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    in_types.push_back(input.dtype());
    in_shapes.emplace_back(input.shape());
  }
  const DTypes types = InferNodeTypes(node, in_types);
  InputShapes in(node, in_shapes, &inputs);
  Shapes shapes;
  try {
    shapes = InferNodeShapes(node, in);
  } catch (const UnknownShape&) {
    throw NodeError(node, "an input holds an absurdly large number");  // It reads as a name.
  }
  std::vector<Tensor> outputs;
  outputs.reserve(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    AtNode(node, [&] { shapes[i].size(); });
    outputs.push_back(Tensor::View(nullptr, types[i], shapes[i]));
  }
  return outputs;
}

}  // namespace requant
