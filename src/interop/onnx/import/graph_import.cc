#include "interop/onnx/import/graph_import.h"

#include "core/dtype.h"
#include "format/file/input_file.h"
#include "graph/forward.h"
#include "graph/recurrent_layers.h"
#include "graph/subgraphs.h"
#include "interop/onnx/import/needed_nodes.h"
#include "requant/plugin/op_attrs.h"

namespace requant::onnx {
namespace {

Node InputNode(const ValueInfo& info) {
  if (!info.dtype) {
    Fail(
        "the input '{}' is not supported: it must be a tensor of booleans, or of floats or "
        "integers of 8 to 64 bits",
        info.name);
  }
  Node node = Node::Input(info.name, IsNarrowFloat(*info.dtype) ? DType::kFloat32 : *info.dtype,
                          info.shape);
  node.axis_names = info.axis_names;
  return node;
}

}  // namespace

std::string NodeName(const NodeProto& node) {
  if (!node.name.empty()) return node.name;
  return node.outputs.empty() || node.outputs[0].empty() ? node.op_type : node.outputs[0];
}

Graph GraphImport::Import(GraphProto graph, bool drops_unread_inputs, NodesByOperator& sources) && {
  std::set<std::string> missing;
  Survey(graph, missing);
  if (!missing.empty()) {
    Fail(ErrorKind::kUnsupported,
         "it needs operators that are not supported: {}. {} lists those that are",
         QuoteList({missing.begin(), missing.end()}, missing.size()),
         OptionName("ListOnnxOperators()"));
  }
  // An initializer that is left here is a parameter, even if it is also listed as an input.
  for (auto& [name, tensor] : std::exchange(graph.initializers, {})) {
    Bind(name, draft.Add(Node::Parameter(name, tensor))[0]);
  }
  for (const ValueInfo& input : graph.inputs) {
    if (scopes_[0].count(input.name) != 0 || (drops_unread_inputs && !IsRead(input.name))) continue;
    Bind(input.name, draft.Add(InputNode(input))[0]);
  }
  const std::vector<Value> values = AddNodes(graph);
  std::vector<Output> outputs;
  outputs.reserve(values.size());
  for (const ValueInfo& info : graph.outputs) {
    const auto* edge = std::get_if<Edge>(&values[outputs.size()]);
    if (edge == nullptr) Fail("the output '{}' is a sequence, which is not supported", info.name);
    outputs.push_back({info.name, *edge, info.shape, info.axis_names});
  }
  return std::move(draft).Finish(std::move(outputs), sources);
}

std::vector<Value> GraphImport::AddSubgraph(const GraphProto& graph,
                                            const std::vector<Value>& inputs) {
  if (graph.inputs.size() != inputs.size()) {
    Fail("its graph '{}' has {} inputs, but is given {}", graph.name, graph.inputs.size(),
         inputs.size());
  }
  scopes_.emplace_back();
  for (const auto& [name, tensor] : graph.initializers) {
    Bind(name, draft.Add(Node::Parameter(name, tensor))[0]);
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    Bind(graph.inputs[index].name, inputs[index]);
  }
  std::vector<Value> outputs = AddNodes(graph);
  // Another subgraph may give these names to other tensors.
  for (const ValueInfo& info : graph.value_infos) declared_ranks_.erase(info.name);
  scopes_.pop_back();
  return outputs;
}

int64_t GraphImport::opset(const std::string& domain) const {
  const auto found = opsets_.find(domain);
  return found != opsets_.end() ? found->second : 1;
}

void GraphImport::Survey(const GraphProto& graph, std::set<std::string>& missing) {
  for (const auto& [name, tensor] : graph.initializers) draft.budget.CountParameter(tensor);
  for (const NodeProto* node : NeededNodes(graph)) {
    for (const auto& [name, value] : node->attributes) {
      if (const auto* tensor = std::get_if<Tensor>(&value)) draft.budget.CountParameter(*tensor);
    }
    if (Translations().count(QualifiedName(*node)) == 0) missing.insert(QualifiedName(*node));
    for (const std::string& name : node->inputs) {
      if (!name.empty()) ++reads_[name];
    }
    for (const GraphProto* subgraph : Subgraphs(*node)) Survey(*subgraph, missing);
  }
  for (const ValueInfo& output : graph.outputs) ++reads_[output.name];
}

std::vector<Value> GraphImport::AddNodes(const GraphProto& graph) {
  for (const ValueInfo& info : graph.value_infos) {
    // Some exporters write an empty shape for one that they do not know.
    if (info.shape && info.shape->rank() > 0) declared_ranks_[info.name] = info.shape->rank();
  }
  for (const NodeProto* node : NeededNodes(graph)) {
    InFile(Format("node '{}' ({})", NodeName(*node), node->op_type), [&] { AddNode(*node); });
  }
  std::vector<Value> outputs;
  outputs.reserve(graph.outputs.size());
  for (const ValueInfo& info : graph.outputs) outputs.push_back(Find(info.name));
  return outputs;
}

void GraphImport::AddNode(const NodeProto& proto) {
  NodeImport node(*this, proto);
  for (const std::string& name : proto.inputs) {
    node.inputs_.push_back(name.empty() ? std::nullopt : std::optional(Find(name)));
  }
  const int first = draft.size();
  std::optional<Edge> layer;
  if (QualifiedName(proto) == "Add" && node.num_inputs() == 2) {
    layer = AddAsBias(node.input(0), node.input(1));
    if (!layer) layer = AddAsBias(node.input(1), node.input(0));
  }
  if (layer) {
    node.SetOutput(0, *layer);
  } else {
    node.Translate();
    NameNodes(proto, first, node);
    CheckAssumedRanks(node);
  }
  draft.SetSource(first, proto.op_type);
  for (int index = 0; index < node.num_outputs(); ++index) {
    if (!node.needs_output(index)) continue;
    const auto value = node.outputs_.find(index);
    if (value == node.outputs_.end()) {
      Fail("its output {}, '{}', is not supported", index, proto.outputs[index]);
    }
    Bind(proto.outputs[index], value->second);
  }
  for (const std::optional<Value>& input : node.inputs_) {
    if (input) ExpectReads(*input, -1);
  }
}

std::optional<Edge> GraphImport::AddAsBias(Edge sums, Edge addend) {
  const auto* weights = AttrOf<FWeights>(draft.node(sums.node));
  if (weights == nullptr || IsQuantized(draft.node(sums.node)) || !draft.HasOneReadLeft(sums) ||
      !draft.is_constant(addend) || draft.dtype(addend) != DType::kFloat32) {
    return std::nullopt;
  }
  Node layer = draft.node(sums.node);
  const WeightInfo info = (*weights)(layer);
  const std::optional<Shape> weight = shapes.UsualShape(layer.inputs[1]);
  const std::optional<Shape> shape = shapes.UsualShape(addend);
  if (!weight || !shape || weight->has_open_extent() || shape->has_open_extent() ||
      (info.has_bias && !draft.is_constant(layer.inputs[2]))) {
    return std::nullopt;
  }
  const int64_t channels = info.transposed ? (*weight)[1] * info.groups : (*weight)[0];
  const int axis = shape->rank() - (info.result_rank ? *info.result_rank - 1 : 1);
  // The addend must not give the result more axes.
  if (axis < 0 || shape->size() != channels || (*shape)[axis] != channels ||
      (axis > 0 && shape->rank() > (info.result_rank ? info.result_rank : shapes.Rank(sums)))) {
    return std::nullopt;
  }
  Tensor bias = draft.Compute(addend).Reshaped({channels});
  if (info.has_bias) {
    bias = Evaluate(Node::Call("elemwise_add", layer.name, {}),
                    {bias, draft.Compute(layer.inputs[2])})[0];
  }
  layer.inputs.resize(2);
  layer.inputs.push_back(draft.Add(Node::Parameter(draft.node(addend.node).name, bias))[0]);
  layer.attrs["no_bias"] = "False";
  const Edge biased =
      draft.Add(Node::Call(layer.op->name, layer.name, layer.attrs, layer.inputs))[0];
  draft.SetSource(biased.node, draft.source(sums.node));
  return biased;
}

void GraphImport::NameNodes(const NodeProto& proto, int first, const NodeImport& node) {
  const auto output = node.outputs_.find(0);
  const Edge* edge = output != node.outputs_.end() ? std::get_if<Edge>(&output->second) : nullptr;
  int main = edge != nullptr ? edge->node : -1;
  if (!Subgraphs(proto).empty()) {
    // The nodes of a subgraph have their own names.
    if (main < first || ControlFlowOf(draft.node(main)).ports == nullptr) return;
  } else {
    for (int id = first; id < draft.size(); ++id) {
      if (HasWeights(draft.node(id))) main = id;
    }
  }
  if (main >= first) draft.Rename(main, NodeName(proto));
}

void GraphImport::CheckAssumedRanks(NodeImport& node) {
  for (const auto& [checked, rank] : std::exchange(shapes.assumed_ranks, {})) {
    for (auto& [index, output] : node.outputs_) {
      const Edge* edge = std::get_if<Edge>(&output);
      if (edge == nullptr) continue;
      output = node.Emit("_requant_check_rank", {*edge, checked}, {{"rank", rank}});
    }
  }
}

void GraphImport::Bind(const std::string& name, const Value& value) {
  if (const auto* sequence = std::get_if<Edges>(&value)) draft.tensor_count.Add(sequence->size());
  scopes_.back().insert_or_assign(name, value);
  const auto reads = reads_.find(name);
  ExpectReads(value, reads != reads_.end() ? reads->second : 0);
  const auto rank = declared_ranks_.find(name);
  if (rank != declared_ranks_.end() && std::holds_alternative<Edge>(value)) {
    shapes.Declare(std::get<Edge>(value), rank->second);
  }
}

const Value& GraphImport::Find(const std::string& name) const {
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto found = scope->find(name); found != scope->end()) return found->second;
  }
  Fail("the model has no tensor '{}'", name);
}

void GraphImport::ExpectReads(const Value& value, int64_t change) {
  if (const auto* edge = std::get_if<Edge>(&value)) return draft.ExpectReads(*edge, change);
  const auto* packed = std::get_if<PackedSequence>(&value);
  for (const Edge edge : packed != nullptr ? packed->edges() : std::get<Edges>(value)) {
    draft.ExpectReads(edge, change);
  }
}

}  // namespace requant::onnx
