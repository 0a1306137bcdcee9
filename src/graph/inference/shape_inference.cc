#include "graph/inference/shape_inference.h"

#include <algorithm>
#include <utility>

#include "graph/forward.h"
#include "graph/inference/node_inference.h"
#include "graph/inference/type_fit.h"
#include "graph/node_error.h"
#include "graph/subgraphs.h"
#include "requant/error.h"
#include "requant/plugin/op_attrs.h"

namespace requant {
namespace {

std::optional<DTypes> TypesIfTheyFit(const Node& node, const std::vector<TensorFacts>& in) {
  DTypes types(in.size());
  std::transform(in.begin(), in.end(), types.begin(), std::mem_fn(&TensorFacts::dtype));
  return requant::TypesIfTheyFit(node, types);
}

/// The nodes that an operator is shorthand for, after one input for each of its own.
class Spelling : public GraphBuilder {
 public:
  Spelling(const Node& node, const std::vector<TensorFacts>& in) {
    std::vector<Edge> inputs;
    inputs.reserve(in.size());
    for (const TensorFacts& input : in) {
      inputs.push_back(Add(input.value.has_data()
                               ? Node::Parameter(node.name, input.value)
                               : Node::Input(node.name, input.dtype, WithoutNames(input.shape))));
    }
    results = (*AttrOf<FPortableForm>(node))(*this, node, inputs);
  }

  static bool Exists(const Node& node) { return AttrOf<FPortableForm>(node) != nullptr; }
  const std::vector<Node>& nodes() const { return graph_.nodes; }

  std::vector<Edge> results;
};

}  // namespace

void ShapeInference::AddVariable(DType dtype, std::optional<Shape> shape, const Tensor& value) {
  if (shape) std::replace(shape->begin(), shape->end(), Shape::kOpen, kUnknownExtent);
  Append({{{dtype, shape, value, {}, false}}, true});
}

void ShapeInference::AddCall(const Node& node, bool surely_runs) {
  Facts in;
  in.reserve(node.inputs.size());
  for (const Edge input : node.inputs) in.push_back((*this)[input]);
  Facts out(node.num_outputs, {DType::kFloat32, {}, {}, {}, true});
  bool fits = false;
  try {
    if (const auto& rule = ControlFlowOf(node).infer_facts) {
      out = AtNode(node, [&] { return rule(node, in); });
      fits = true;
    } else if (std::none_of(in.begin(), in.end(), std::mem_fn(&TensorFacts::is_impossible))) {
      out = ByRule(node, in, surely_runs);
      fits = true;
    }
  } catch (const Error&) {
    if (surely_runs) throw;
  }
  // A loop that never runs still gives empty stacks of these types.
  const std::optional<DTypes> types = fits ? std::nullopt : TypesIfTheyFit(node, in);
  for (size_t index = 0; types && index < out.size(); ++index) out[index].dtype = (*types)[index];
  Append({std::move(out)});
}

void ShapeInference::AddArgument(const Node& node, const Variation& variation) {
  AddCall(node, false);
  std::optional<Shape>& shape = nodes_.back().outputs[0].shape;
  if (shape || variation.rank) return;
  shape = (*this)[node.inputs[0]].shape;
  for (int axis = 0; shape && axis < shape->rank(); ++axis) {
    if (variation.axes[axis]) (*shape)[axis] = kUnknownExtent;
  }
  NameUnknownExtents(shape);
}

void ShapeInference::AddKnown(const std::vector<Tensor>& outputs) {
  Entry entry;
  for (const Tensor& output : outputs) {
    entry.outputs.push_back({output.dtype(), output.shape(), output, {}, false});
  }
  Append(std::move(entry));
}

void ShapeInference::Append(Entry entry) {
  for (TensorFacts& output : entry.outputs) NameUnknownExtents(output.shape);
  nodes_.push_back(std::move(entry));
}

void ShapeInference::NameUnknownExtents(std::optional<Shape>& shape) {
  if (!shape) return;
  for (int64_t& extent : *shape) {
    if (extent == kUnknownExtent) extent = NamedExtent(name_count_++);
  }
}

ShapeInference::Facts ShapeInference::ByRule(const Node& node, const Facts& in, bool surely_runs) {
  Facts out(node.num_outputs);
  const std::optional<DTypes> types = TypesIfTheyFit(node, in);
  for (size_t index = 0; types && index < out.size(); ++index) out[index].dtype = (*types)[index];

  std::vector<std::optional<Shape>> in_shapes;
  std::vector<Tensor> values;
  std::vector<Tensor> partial_values;
  for (const TensorFacts& input : in) {
    in_shapes.push_back(input.shape);
    values.push_back(input.value);
    partial_values.push_back(input.partial_value);
  }
  InputShapes inputs(node, in_shapes, &values, &partial_values);
  try {
    const Shapes shapes = InferNodeShapes(node, inputs);
    for (size_t index = 0; index < out.size(); ++index) out[index].shape = shapes[index];
  } catch (const UnknownShape&) {
    return ByOtherOperators(node, in, std::move(out));
  } catch (const UnknownValue&) {
    return ByOtherOperators(node, in, std::move(out));
  }
  for (size_t input = 0; surely_runs && input < in.size(); ++input) {
    Entry& producer = nodes_[node.inputs[input].node];
    if (!producer.is_variable) continue;
    producer.outputs[0].shape = in_shapes[input];
    NameUnknownExtents(producer.outputs[0].shape);
  }
  if (types) InferElements(node, in, out);
  return out;
}

/// Where a node's own rule takes no open extents, those of the operators that spell it may.
ShapeInference::Facts ShapeInference::ByOtherOperators(const Node& node, const Facts& in,
                                                       Facts out) {
  if (!Spelling::Exists(node)) return out;
  const Spelling spelling(node, in);
  ShapeInference inner;
  inner.name_count_ = name_count_;
  for (const TensorFacts& input : in) inner.Append({{input}});
  while (inner.size() < static_cast<int>(spelling.nodes().size())) {
    const Node& part = spelling.nodes()[inner.size()];
    if (part.op == node.op) return out;
    if (part.op != nullptr) {
      inner.AddCall(part, false);
    } else {
      inner.AddVariable(part.dtype.value_or(DType::kFloat32), part.shape, part.value);
    }
  }
  name_count_ = inner.name_count_;
  for (size_t index = 0; index < std::min(out.size(), spelling.results.size()); ++index) {
    out[index].shape = inner[spelling.results[index]].shape;
  }
  return out;
}

std::vector<Tensor> InferForBinding(const Node& node, const std::vector<Tensor>& inputs) {
  // Each plan keeps what is computed here, so large results are left to the run.
  constexpr size_t kMostBytes = size_t{1} << 20;
  std::vector<Tensor> outputs = DescribeOutputs(node, inputs);
  if (DecideOutputs(node, inputs) && outputs[0].bytes() <= kMostBytes) {
    // Not by Evaluate, which would infer them again. The inputs are in the node's layouts.
    for (Tensor& output : outputs) output = Tensor(output.dtype(), output.shape(), output.layout());
    const OpCall call{node, inputs, outputs};
    RunOnce(ComputeStep(call), call);
    return outputs;
  }
  const int first_range = DataOutputCount(node);
  if (first_range == node.num_outputs) return outputs;
  std::vector<Tensor> with_range = outputs;
  for (int index = first_range; index < node.num_outputs; ++index) {
    with_range[index] = Tensor(outputs[index].dtype(), outputs[index].shape());
  }
  if (TryInferRange({node, inputs, with_range})) return with_range;
  return outputs;
}

TensorFacts EitherOf(const TensorFacts& a, const TensorFacts& b) {
  if (a.is_impossible || b.is_impossible) return a.is_impossible ? b : a;
  TensorFacts either;
  either.dtype = a.dtype;
  if (!a.shape || !b.shape || a.shape->rank() != b.shape->rank()) return either;
  Shape& shape = either.shape.emplace(*a.shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != (*b.shape)[axis]) shape[axis] = kUnknownExtent;
  }
  return either;
}

std::optional<Shape> WithoutNames(std::optional<Shape> shape) {
  if (shape) std::replace_if(shape->begin(), shape->end(), IsOpen, Shape::kOpen);
  return shape;
}

}  // namespace requant
