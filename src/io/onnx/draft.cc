#include "io/onnx/draft.h"

#include <algorithm>
#include <set>

#include "graph/branches.h"
#include "graph/forward.h"
#include "graph/inference.h"
#include "graph/node_error.h"
#include "requant/plugin/format.h"

namespace requant::onnx {
namespace {

bool AreSmall(const std::vector<Tensor>& tensors) {
  constexpr int64_t kLargest = 256;
  return std::all_of(tensors.begin(), tensors.end(),
                     [](const Tensor& tensor) { return tensor.size() <= kLargest; });
}

/// `sides` are the results of one branch, and then of the other. None unless their ranks agree.
std::vector<Tensor> CommonToBranches(const std::vector<Tensor>& sides) {
  std::vector<Tensor> common(sides.size() / 2);
  for (size_t i = 0; i < common.size(); ++i) {
    if (sides[i].shape().rank() != sides[common.size() + i].shape().rank()) return {};
    common[i] = Tensor::View(nullptr, sides[i].dtype(), sides[i].shape());
  }
  return common;
}

/// Takes `guess` for each count that only the data decides, such as that of the boxes found.
std::vector<Tensor> InferWithGuesses(const Node& node, std::vector<Tensor> inputs, int64_t guess) {
  while (true) {
    try {
      return InferOutputs(node, inputs);
    } catch (const UnknownValue& unknown) {
      Tensor& input = inputs[unknown.input];
      if (!AreSmall({input})) return {};
      input = Tensor(input.shape(), std::vector(input.size(), guess)).As(input.dtype());
    }
  }
}

}  // namespace

std::vector<Edge> Draft::Add(Node node) {
  Entry entry{std::move(node)};
  const Node& added = entry.node;
  tensor_count.Add(added.num_outputs);
  if (added.op == nullptr) {
    entry.types = {added.dtype.value_or(DType::kFloat32)};
    entry.is_constant = added.is_parameter;
  } else {
    const size_t expected = added.op->InputNames(added).size();
    if (added.inputs.size() != expected) {
      Fail("it has {} inputs, but takes {}", added.inputs.size(), expected);
    }
    DTypes in;
    entry.is_constant = !HasFlag<FChoosesBranch>(added);
    for (const Edge input : added.inputs) {
      in.push_back(dtype(input));
      entry.is_constant &= is_constant(input);
      entries_[input.node].has_reader = true;
    }
    entry.types = (*AttrOf<FInferType>(added))(added, in);
  }
  std::vector<Edge> outputs(added.num_outputs);
  for (int index = 0; index < added.num_outputs; ++index) outputs[index] = {size(), index};
  entries_.push_back(std::move(entry));
  return outputs;
}

Tensor Draft::Compute(Edge edge) {
  std::map<int, std::vector<Tensor>> values;
  std::set<int> missing;
  for (std::vector<int> open{edge.node}; !open.empty();) {
    const int id = open.back();
    open.pop_back();
    const Entry& entry = entries_[id];
    if (entry.node.op == nullptr || !entry.values.empty()) {
      values[id] = entry.node.op == nullptr ? std::vector{entry.node.value} : entry.values;
    } else if (missing.insert(id).second) {
      for (const Edge input : entry.node.inputs) open.push_back(input.node);
    }
  }
  for (const int id : missing) {
    std::vector<Tensor> in;
    for (const Edge input : node(id).inputs) in.push_back(values[input.node][input.index]);
    if (!budget.Take(InferOutputs(node(id), in))) {
      throw TooLargeToFold(Format(
          "the constant '{}' is too large to compute while loading. Store it as an initializer",
          node(id).name));
    }
    values[id] = Evaluate(node(id), in);
    if (AreSmall(values[id])) entries_[id].values = values[id];
  }
  return values[edge.node][edge.index].As(Layout::kRowMajor);
}

void Draft::ExpectReads(Edge edge, int64_t change) {
  Entry& entry = entries_[edge.node];
  entry.reads_to_come += change;
  Tensor& value = entry.node.value;
  if (entry.reads_to_come == 0 && !entry.has_reader && value.has_data()) {
    value = Tensor::View(nullptr, value.dtype(), value.shape());
  }
}

Graph Draft::Finish(std::vector<Output> outputs) && {
  GraphBuilder builder;
  for (Entry& entry : entries_) builder.Add(std::move(entry.node));
  return std::move(builder).Finish(std::move(outputs));
}

// Sizes that suit pictures, text and sound. One that a model rejects tells nothing from there on.
Ranks::Ranks(const Draft& draft) : draft_(draft), trials_{{1, 256}, {2, 32}, {1, 16000}} {}

Ranks::Outputs Ranks::Infer(const Node& node, const Trial& trial) {
  if (node.is_constant() && AreSmall({node.value})) return {node.value};
  if (node.op == nullptr) {
    if (!node.shape) return {};
    Shape shape = *node.shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      // A recurrent state is (layers, batch, features).
      const bool is_batch = axis == 0 || (axis == 1 && shape.rank() == 3 && (*node.shape)[0] > 1);
      if (shape[axis] == Shape::kOpen) shape[axis] = is_batch ? trial.batch : trial.other_extents;
    }
    return {Tensor::View(nullptr, node.dtype.value_or(DType::kFloat32), shape)};
  }
  const auto known = [&](const std::vector<Edge>& edges) {
    Outputs tensors;
    for (const Edge edge : edges) {
      if (trial.nodes[edge.node].empty()) return Outputs();
      tensors.push_back(trial.nodes[edge.node][edge.index]);
    }
    return tensors;
  };
  if (HasFlag<FChoosesBranch>(node)) {
    const Outputs condition = known({node.inputs[0]});
    if (!condition.empty() && condition[0].has_data())
      return known(ChosenInputs(node, condition[0]));
    return CommonToBranches(known({node.inputs.begin() + 1, node.inputs.end()}));
  }
  const Outputs in = known(node.inputs);
  if (in.size() != node.inputs.size()) return {};
  Outputs out = InferWithGuesses(node, in, trial.batch);
  for (size_t i = 0; i < in.size(); ++i) {
    if (!in[i].has_data() && !Holds<FReadsOnlyShape>(node, static_cast<int>(i))) return out;
  }
  return AreSmall(out) ? Evaluate(node, in) : out;
}

std::vector<Shape> Ranks::TrialShapes(Edge edge) {
  if (const Node& node = draft_.node(edge.node); node.op == nullptr && node.shape) {
    return {*node.shape};
  }
  std::vector<Shape> shapes;
  for (Trial& trial : trials_) {
    for (int id = static_cast<int>(trial.nodes.size()); id <= edge.node; ++id) {
      try {
        trial.nodes.push_back(Infer(draft_.node(id), trial));
      } catch (const Error&) {
        trial.nodes.emplace_back();
      }
    }
    const Outputs& outputs = trial.nodes[edge.node];
    if (!outputs.empty()) shapes.push_back(outputs[edge.index].shape());
  }
  return shapes;
}

std::optional<Shape> Ranks::FixedShape(Edge edge) {
  const std::vector<Shape> shapes = TrialShapes(edge);
  const auto differs = [&](const Shape& shape) {
    return shape != shapes[0] || shape.has_open_extent();
  };
  if (shapes.empty() || std::any_of(shapes.begin(), shapes.end(), differs)) return std::nullopt;
  return shapes[0];
}

std::optional<int> Ranks::Of(Edge edge) {
  std::set<int> found;
  for (const Shape& shape : TrialShapes(edge)) found.insert(shape.rank());
  if (found.size() != 1) return std::nullopt;
  return *found.begin();
}

std::optional<int> Ranks::OfOrDeclared(Edge edge) {
  const auto declared = declared_.find(edge);
  if (declared == declared_.end() || !TrialShapes(edge).empty()) return Of(edge);
  return declared->second;
}

}  // namespace requant::onnx
