#include "interop/onnx/import/draft.h"

#include <algorithm>
#include <set>

#include "graph/forward.h"
#include "graph/inference/inference.h"
#include "graph/node_error.h"
#include "graph/subgraphs.h"
#include "requant/plugin/format.h"

namespace requant::onnx {
namespace {

bool AreSmall(const std::vector<Tensor>& tensors) {
  return std::all_of(tensors.begin(), tensors.end(),
                     [](const Tensor& tensor) { return IsWorthComputing(tensor.shape()); });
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
    entry.is_constant = !IsControlFlow(added);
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

void Draft::SetSource(int first, const std::string& op_type) {
  for (int id = first; id < size(); ++id) {
    if (entries_[id].source.empty()) entries_[id].source = op_type;
  }
}

Graph Draft::Finish(std::vector<Output> outputs, NodesByOperator& sources) && {
  // The builder drops and renames nodes, so each carries its source through it.
  constexpr const char* kSourceNote = "__source__";
  GraphBuilder builder;
  for (Entry& entry : entries_) {
    if (entry.node.op != nullptr) entry.node.attrs[kSourceNote] = entry.source;
    builder.Add(std::move(entry.node));
  }
  Graph graph = std::move(builder).Finish(std::move(outputs));
  for (Node& node : graph.nodes) {
    if (const auto note = node.attrs.extract(kSourceNote)) sources[note.mapped()].insert(node.name);
  }
  return graph;
}

std::optional<Shape> DraftShapes::Infer(Edge edge, bool opens_inputs) {
  ShapeInference& facts = opens_inputs ? at_any_size_ : as_declared_;
  while (facts.size() <= edge.node) {
    const Node& node = draft_.node(facts.size());
    if (!opens_inputs && ControlFlowOf(node).is_argument) {
      facts.AddArgument(node, {false, ~decltype(Variation::axes)()});  // It usually keeps its rank.
      continue;
    }
    if (node.op != nullptr) {
      facts.AddCall(node, false);  // Only the whole graph will show which subgraph it is in.
      continue;
    }
    std::optional<Shape> shape = node.shape;
    if (shape && node.is_input() && opens_inputs)
      shape = Shape::Filled(shape->rank(), Shape::kOpen);
    // Holding on to a weight would keep the draft from freeing it.
    facts.AddVariable(draft_.dtype({facts.size(), 0}), shape,
                      AreSmall({node.value}) ? node.value : Tensor());
  }
  return WithoutNames(facts[edge].shape);
}

std::optional<int> DraftShapes::Rank(Edge edge) {
  const std::optional<Shape> shape = Infer(edge, true);
  return shape ? std::optional(shape->rank()) : std::nullopt;
}

std::optional<Shape> DraftShapes::UsualShape(Edge edge) {
  const Node& node = draft_.node(edge.node);
  return node.op == nullptr ? node.shape : Infer(edge, false);
}

std::optional<int> DraftShapes::AssumeRank(Edge edge) {
  if (const std::optional<int> proved = Rank(edge)) return proved;
  const std::optional<Shape> shape = UsualShape(edge);
  const auto declared = declared_.find(edge);
  if (!shape && declared == declared_.end()) return std::nullopt;
  return assumed_ranks[edge] = shape ? shape->rank() : declared->second;
}

}  // namespace requant::onnx
