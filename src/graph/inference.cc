#include "graph/inference.h"

#include <algorithm>

#include "graph/branches.h"
#include "graph/forward.h"
#include "graph/node_error.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op.h"

namespace requant {
namespace {

/// Not a fault of the model: it only says too little for this node.
struct UnknownShape {};

template <class Attr, class Inputs>
auto Infer(const Node& node, Inputs& inputs) {
  return AtNode(node, [&] {
    const auto* infer = AttrOf<Attr>(node);
    if (infer == nullptr) Fail("the operator was registered without shape or type inference");
    auto outputs = (*infer)(node, inputs);
    if (static_cast<int>(outputs.size()) != node.num_outputs) {
      Fail("the operator names {} outputs, but infers {}", node.num_outputs, outputs.size());
    }
    return outputs;
  });
}

Shapes InferNodeShapes(const Node& node, std::vector<std::optional<Shape>>& known,
                       const std::vector<Tensor>& values) {
  // size() throws for a shape that is negative or too large, so an operator need not expect one.
  AtNode(node, [&] {
    for (const std::optional<Shape>& shape : known) shape.value_or(Shape()).size();
  });
  InputShapes inputs(node, known, &values);
  Shapes outputs = Infer<FInferShape>(node, inputs);
  AtNode(node, [&] {
    for (const Shape& shape : outputs) shape.size();
  });
  return outputs;
}

/// Infers shapes from node to node, and computes the small tensors that follow from them, since
/// later shapes may be spelled in those.
class ShapeWalk {
 public:
  explicit ShapeWalk(const Graph& graph)
      : shapes(graph), graph_(graph), branches_(graph), values_(graph) {}

  void AddVariable(int id, const std::optional<Shape>& shape) {
    if (shape && !shape->has_open_extent()) shapes[{id, 0}] = shape;
    values_[{id, 0}] = graph_.nodes[id].value;
  }

  void AddCall(int id) {
    const Node& node = graph_.nodes[id];
    if (!branches_.Runs(id, [&](Edge edge) { return values_[edge]; }).value_or(false)) return;
    if (HasFlag<FChoosesBranch>(node)) return AddChoice(id);
    std::vector<std::optional<Shape>> in = shapes.Gather(node.inputs);
    Shapes out;
    try {
      out = InferNodeShapes(node, in, values_.Gather(node.inputs));
    } catch (const UnknownShape&) {
      return;
    } catch (const UnknownValue&) {
      return;
    }
    for (int index = 0; index < node.num_outputs; ++index) shapes[{id, index}] = out[index];
    for (size_t input = 0; input < in.size(); ++input) shapes[node.inputs[input]] = in[input];
    constexpr int64_t kLargestValue = 256;
    const auto is_small = [](const Shape& shape) { return shape.size() <= kLargestValue; };
    if (std::all_of(out.begin(), out.end(), is_small)) Compute(id);
  }

  EdgeMap<std::optional<Shape>> shapes;

 private:
  void AddChoice(int id) {
    const Node& node = graph_.nodes[id];
    const Tensor& condition = values_[node.inputs[0]];
    if (!condition.has_data()) return;
    const std::vector<Edge> chosen = ChosenInputs(node, condition);
    for (int index = 0; index < node.num_outputs; ++index) {
      shapes[{id, index}] = shapes[chosen[index]];
      values_[{id, index}] = values_[chosen[index]];
    }
  }

  void Compute(int id) {
    const Node& node = graph_.nodes[id];
    if (AttrOf<FCompute>(node) == nullptr) return;
    std::vector<Tensor> in = values_.Gather(node.inputs);
    for (size_t input = 0; input < in.size(); ++input) {
      if (in[input].has_data()) continue;
      const std::optional<Shape>& shape = shapes[node.inputs[input]];
      if (!shape || !Holds<FReadsOnlyShape>(node, static_cast<int>(input))) return;
      in[input] = Tensor::View(nullptr, TypeOf(node.inputs[input]), *shape);
    }
    const std::vector<Tensor> out = Evaluate(node, in);
    for (int index = 0; index < node.num_outputs; ++index) values_[{id, index}] = out[index];
  }

  DType TypeOf(Edge edge) {
    if (!types_) {
      try {
        types_ = InferTypes(graph_);
      } catch (const Error&) {
        types_.emplace(graph_);  // An untyped input may be what a run will mend.
      }
    }
    return (*types_)[edge];
  }

  const Graph& graph_;
  Branches branches_;
  EdgeMap<Tensor> values_;
  std::optional<EdgeMap<DType>> types_;
};

}  // namespace

const Shape& InputShapes::operator[](int input) const {
  if (!known(input)) throw UnknownShape();
  return *shapes_[input];
}

const Tensor& InputShapes::value(int input) const {
  if (values_ == nullptr || !(*values_)[input].has_data()) throw UnknownValue{input};
  return (*values_)[input];
}

void InputShapes::Expect(int input, const Shape& shape) {
  if (!known(input)) {
    shapes_[input] = shape;
  } else if (*shapes_[input] != shape) {
    const Names names = node_.op->InputNames(node_);
    const std::string reason =
        input > 0 && known(0) ? Format(" for {} {}", names[0], *shapes_[0]) : "";
    Fail(
        "{} is {}, but must be {}{}. Check the input's shape, and that the parameter file is this "
        "model's",
        names[input], *shapes_[input], shape, reason);
  }
}

EdgeMap<DType> InferTypes(const Graph& graph, const std::map<std::string, DType>& inputs) {
  EdgeMap<DType> types(graph);
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.op == nullptr) {
      const auto given = inputs.find(node.name);
      types[{id, 0}] = given != inputs.end() ? given->second : node.dtype.value_or(DType::kFloat32);
      continue;
    }
    const DTypes in = types.Gather(node.inputs);
    const DTypes out = Infer<FInferType>(node, in);
    for (int index = 0; index < node.num_outputs; ++index) types[{id, index}] = out[index];
  }
  return types;
}

EdgeMap<std::optional<Shape>> InferShapes(const Graph& graph,
                                          const std::map<std::string, Shape>& inputs) {
  ShapeWalk walk(graph);
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.op != nullptr) {
      walk.AddCall(id);
      continue;
    }
    const auto given = inputs.find(node.name);
    walk.AddVariable(id, given != inputs.end() ? given->second : node.shape);
  }
  return std::move(walk.shapes);
}

std::optional<Shape> CommonShape(std::optional<Shape> shape, const std::optional<Shape>& other) {
  if (!shape || !other || shape->rank() != other->rank()) return std::nullopt;
  for (int axis = 0; axis < shape->rank(); ++axis) {
    if ((*shape)[axis] != (*other)[axis]) (*shape)[axis] = Shape::kOpen;
  }
  return shape;
}

std::vector<Tensor> InferOutputs(const Node& node, const std::vector<Tensor>& inputs) {
  DTypes in_types;
  std::vector<std::optional<Shape>> in_shapes;
  for (const Tensor& input : inputs) {
    in_types.push_back(input.dtype());
    in_shapes.emplace_back(input.shape());
  }
  const DTypes types = Infer<FInferType>(node, in_types);
  const Shapes shapes = InferNodeShapes(node, in_shapes, inputs);
  std::vector<Tensor> outputs;
  outputs.reserve(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    outputs.push_back(Tensor::View(nullptr, types[i], shapes[i]));
  }
  return outputs;
}

}  // namespace requant
