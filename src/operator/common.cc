#include "operator/common.h"

#include <algorithm>

namespace requant {

void RequireType(const Node& node, const DTypes& in, int input, const DTypes& allowed) {
  if (std::count(allowed.begin(), allowed.end(), in[input]) > 0) return;
  std::string choices;
  for (const DType dtype : allowed) choices += (choices.empty() ? "" : " or ") + ToString(dtype);
  Fail("{} is {}, but must be {}", node.op->InputNames(node)[input], in[input], choices);
}

DTypes FloatTypes(const Node& node, const DTypes& in) {
  if (!in.empty()) RequireType(node, in, 0, {DType::kFloat32});
  return SameTypes(node, in.empty() ? DTypes{DType::kFloat32} : in);
}

DTypes SameTypes(const Node& node, const DTypes& in) {
  for (int input = 1; input < static_cast<int>(in.size()); ++input) {
    RequireType(node, in, input, {in[0]});
  }
  DTypes out(node.num_outputs, in[0]);
  return out;
}

Shapes FirstShape(const Node& /*node*/, InputShapes& in) { return {in.symbolic(0)}; }

int ResolveAxis(int64_t axis, const Shape& shape) {
  if (axis < -shape.rank() || axis >= shape.rank()) {
    Fail("the shape {} has no axis {}", shape, axis);
  }
  return static_cast<int>(axis < 0 ? axis + shape.rank() : axis);
}

Shape ChannelShape(const Shape& data, int axis) {
  Shape shape = Shape::Filled(data.rank() - axis, 1);
  shape[0] = data[axis];
  return shape;
}

void Fill(const Tensor& tensor, double value) {
  uint64_t element = 0;
  ConvertElements(&value, DType::kFloat64, &element, tensor.dtype(), 1);
  Copy(Tensor::View(&element, tensor.dtype(), {}), tensor);
}

Names NumberedNames(const std::string& stem, int64_t count) {
  constexpr int64_t kMost = 65536;
  if (count < 1 || count > kMost) Fail("it has {} parts, but may have 1 to {}", count, kMost);
  Names names;
  for (int64_t i = 0; i < count; ++i) names.push_back(stem + std::to_string(i));
  return names;
}

std::optional<int> FirstInput(const Node& /*node*/) { return 0; }

std::vector<int> DataInput(const Node& /*node*/) { return {0}; }

bool Always(const Node& /*node*/) { return true; }

Node TwinOf(const Node& node, const std::string& op) {
  return Node::Call(op, node.name, node.attrs);
}

std::function<void(Op&)> QuantizedAs(const std::string& op, QuantizeType type) {
  return [=](Op& float_op) {
    float_op.set_attr<FQuantizable>(type).set_attr<FQuantizedOp>(
        [=](const Node& node) { return TwinOf(node, op); });
  };
}

}  // namespace requant
