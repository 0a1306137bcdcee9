#include "operator/common.h"

#include <algorithm>

#include "graph/registry/registry.h"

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

FInputUse::Type OnInput(int input, InputUse use) {
  return [=](const Node& /*node*/, int asked) { return asked == input ? use : InputUse::kValues; };
}

FInputUse::Type OnEveryInput(InputUse use) {
  return [=](const Node& /*node*/, int /*input*/) { return use; };
}

std::function<void(Op&)> OfKind(OpKind kind) {
  return [=](Op& op) { op.set_attr<FOpKind>(Constantly(kind)); };
}

std::function<void(Op&)> ShorthandFor(const SpellingRule& spell) {
  return [=](Op& op) {
    op.set_attr<FPortableForm>(
        [=](GraphBuilder& graph, const Node& node, const std::vector<Edge>& inputs) {
          return std::vector{spell(graph, node, inputs)};
        });
  };
}

Node CallLike(const Node& node, const std::string& op) {
  return Node::Call(op, node.name, node.attrs);
}

FFloatOp::Type FloatOp(const std::string& op) {
  return [=](const Node& node) {
    return std::vector{Node::Call(op, node.name, WithoutRounding(node.attrs))};
  };
}

FFloatOp::Type FloatOpWithRelu(const std::string& op) {
  return [first = FloatOp(op)](const Node& node) {
    std::vector<Node> form = first(node);
    form.push_back(Node::Call("relu", node.name + "_relu", {}));
    return form;
  };
}

std::function<void(Op&)> QuantizedAs(const std::string& op, QuantizeType type,
                                     bool (*fits)(const Node&)) {
  return [=](Op& float_op) {
    float_op.set_attr<FQuantizable>(type).set_attr<FQuantizedOp>([=](const Node& node) {
      return fits == nullptr || fits(node) ? std::optional(CallLike(node, op)) : std::nullopt;
    });
    Op::Extend(op).set_attr<FFloatOp>(FloatOp(float_op.name));
  };
}

std::function<void(Op&)> QuantizedByRowsAs(const std::string& op) {
  return [=](Op& float_op) {
    float_op.set_attr<FByRowsOp>([=](const Node& node) { return CallLike(node, op); });
    Op::Extend(op).set_attr<FFloatOp>(FloatOp(float_op.name));
  };
}

}  // namespace requant
