#include "requant/plugin/graph.h"

#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "graph/node_error.h"
#include "graph/subgraphs.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op.h"

namespace requant {
namespace {

/// Hands out names that differ, by adding a number to one that is taken.
class UniqueNames {
 public:
  bool Claim(const std::string& name) { return !name.empty() && taken_.insert(name).second; }

  std::string Derive(const std::string& stem) {
    std::string name = stem;
    while (!Claim(name)) name = Format("{}_{}", stem, ++last_suffix_[stem]);
    return name;
  }

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> last_suffix_;
};

/// For "x_output" or "x_output2", the "x" of an operator whose tensor could have that name.
std::optional<std::string> StemOfTensorName(const std::string& name) {
  constexpr std::string_view kEnding = "_output";
  const size_t end = name.rfind(kEnding);
  if (end == std::string::npos ||
      name.find_first_not_of("0123456789", end + kEnding.size()) != std::string::npos) {
    return std::nullopt;
  }
  return name.substr(0, end);
}

/// Statistics and ranges go by the names of tensors, so a parameter must not have an operator's.
void KeepParametersApart(std::vector<Node>& nodes, UniqueNames& names) {
  std::unordered_set<std::string_view> operators;
  for (const Node& node : nodes) {
    if (node.op != nullptr) operators.insert(node.name);
  }
  for (Node& node : nodes) {
    const auto stem = node.is_parameter ? StemOfTensorName(node.name) : std::nullopt;
    if (stem && operators.count(*stem) > 0) node.name = names.Derive(node.name);
  }
}

void MakeNamesUnique(std::vector<Node>& nodes) {
  UniqueNames names;
  for (const Node& node : nodes) {
    if (node.is_input() && !names.Claim(node.name)) {
      Fail("each input needs a name of its own, but '{}' is empty or used twice", node.name);
    }
  }
  // An operator "x" would give its tensor the name of an input "x_output".
  for (const Node& node : nodes) {
    const size_t suffix = node.name.rfind("_output");
    if (node.is_input() && suffix != std::string::npos) names.Claim(node.name.substr(0, suffix));
  }
  // First all that can keep their name, so that a derived name never displaces one of them.
  // Operators go before parameters, since users and recipes refer to them.
  std::vector<Node*> unnamed;
  for (const bool parameters : {false, true}) {
    for (Node& node : nodes) {
      if (!node.is_input() && node.is_parameter == parameters && !names.Claim(node.name)) {
        unnamed.push_back(&node);
      }
    }
  }
  for (Node* node : unnamed) {
    if (node->name.empty()) node->name = node->op != nullptr ? node->op->name : "parameter";
    node->name = names.Derive(node->name);
  }
  KeepParametersApart(nodes, names);
}

void DropUnused(Graph& graph) {
  std::vector<bool> used(graph.size());
  for (const Output& output : graph.outputs) used[output.edge.node] = true;
  for (int id = graph.size() - 1; id >= 0; --id) {
    if (!used[id]) continue;
    for (const Edge input : graph.nodes[id].inputs) used[input.node] = true;
  }
  std::vector<int> new_id(graph.size());
  std::vector<Node> kept;
  for (int id = 0; id < graph.size(); ++id) {
    if (!used[id] && !graph.nodes[id].is_input()) continue;
    new_id[id] = static_cast<int>(kept.size());
    kept.push_back(std::move(graph.nodes[id]));
    for (Edge& input : kept.back().inputs) input.node = new_id[input.node];
  }
  graph.nodes = std::move(kept);
  for (Output& output : graph.outputs) output.edge.node = new_id[output.edge.node];
}

void RequireEdge(const Graph& graph, Edge edge) {
  if (edge.node < 0 || edge.node >= graph.size()) {
    Fail("it reads node {}, which does not come before it", edge.node);
  }
  const Node& producer = graph.producer(edge);
  if (edge.index < 0 || edge.index >= producer.num_outputs) {
    Fail("output {} of '{}' is read, but at inference that node has only {}", edge.index,
         producer.name, producer.num_outputs);
  }
}

}  // namespace

NodeError::NodeError(const Node& node, const std::string& cause, ErrorKind kind)
    : Error(kind, Format("node '{}' ({}): {}", node.name,
                         node.op != nullptr ? node.op->name : "variable", cause)) {}

Node Node::Input(std::string name, std::optional<DType> dtype, std::optional<Shape> shape) {
  Node node;
  node.name = std::move(name);
  node.dtype = dtype;
  node.shape = shape;
  return node;
}

Node Node::Parameter(std::string name, const Tensor& value) {
  Node node = Input(std::move(name), value.dtype(), value.shape());
  node.is_parameter = true;
  node.value = value.has_data() ? value.As(Layout::kRowMajor) : value;
  return node;
}

Node Node::Call(const std::string& op, std::string name, Attrs attrs, std::vector<Edge> inputs) {
  Node node;
  node.name = std::move(name);
  node.op = Op::Find(op);
  if (node.op == nullptr) {
    Fail(ErrorKind::kUnsupported, "node '{}': there is no operator '{}'. {} lists them all",
         node.name, op, OptionName("ListOperators()"));
  }
  node.attrs = std::move(attrs);
  node.inputs = std::move(inputs);
  AtNode(node, [&] {
    node.params = node.op->Parse(node.attrs);
    node.num_outputs = static_cast<int>(node.op->OutputNames(node).size());
  });
  return node;
}

bool Node::Is(const char* op_name) const { return op != nullptr && op->name == op_name; }

std::string Graph::TensorName(Edge edge) const {
  const Node& node = producer(edge);
  if (node.op == nullptr) return node.name;
  return node.name + "_" + node.op->OutputNames(node)[edge.index];
}

Edge GraphBuilder::Add(Node node) {
  AtNode(node, [&] {
    const Names expected = node.op != nullptr ? node.op->InputNames(node) : Names{};
    if (expected.size() != node.inputs.size()) {
      Fail("it has {} inputs, but takes {}: {}", node.inputs.size(), expected.size(),
           QuoteList(expected, 12));
    }
    for (const Edge input : node.inputs) RequireEdge(graph_, input);
  });
  graph_.nodes.push_back(std::move(node));
  return {graph_.size() - 1, 0};
}

Edge GraphBuilder::Call(const std::string& op, std::string name, std::vector<Edge> inputs,
                        Attrs attrs) {
  return Add(Node::Call(op, std::move(name), std::move(attrs), std::move(inputs)));
}

Edge GraphBuilder::Parameter(std::string name, const Tensor& value) {
  return Add(Node::Parameter(std::move(name), value));
}

Graph GraphBuilder::Finish(std::vector<Output> outputs) && {
  if (outputs.empty()) Fail("the graph has no outputs");
  for (const Output& output : outputs) RequireEdge(graph_, output.edge);
  graph_.outputs = std::move(outputs);
  DropUnused(graph_);
  MakeNamesUnique(graph_.nodes);
  NestSubgraphs(graph_);
  UniqueNames names;
  for (Output& output : graph_.outputs) {
    output.name = names.Derive(output.name.empty() ? graph_.TensorName(output.edge) : output.name);
  }
  return std::move(graph_);
}

}  // namespace requant
