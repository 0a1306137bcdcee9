#include "graph/subgraphs.h"

#include <algorithm>
#include <utility>

#include "graph/node_error.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

/// Puts each call into the innermost subgraph that holds all its readers. So a pass need not place
/// the nodes that it adds, and what two branches share is computed ahead of both.
class Nester {
 public:
  explicit Nester(Graph& graph)
      : graph_(graph), scope_of_(graph.size(), kUnread), declared_in_(graph.size(), kUnread) {}

  void Run() {
    for (const Output& output : graph_.outputs) scope_of_[output.edge.node] = kOutermost;
    for (int id = graph_.size() - 1; id >= 0; --id) {
      if (scope_of_[id] == kUnread || graph_.nodes[id].op == nullptr) scope_of_[id] = kOutermost;
      AtNode(graph_.nodes[id], [&] { PlaceInputs(id); });
    }
    for (int id = 0; id < graph_.size(); ++id) {
      HoistRounding(id);
      if (scope_of_[id] == kOutermost) continue;
      const Scope& scope = scopes_[scope_of_[id]];
      graph_.nodes[id].holder = scope.holder;
      graph_.nodes[scope.holder].subgraphs[scope.index].nodes.push_back(id);
    }
  }

 private:
  static constexpr int kUnread = -1;
  static constexpr int kOutermost = 0;
  /// A run recurses for each.
  static constexpr int kMostNestedLoops = 32;

  struct Scope {
    int holder = -1;
    int index = 0;
    int parent = kOutermost;
    int depth = 0;
    int loops = 0;
  };

  void PlaceInputs(int id) {
    Node& node = graph_.nodes[id];
    int scope = scope_of_[id];
    if (ControlFlowOf(node).is_argument) {
      if (scope != declared_in_[id]) {
        Fail("what follows from it is read outside its loop. Take an output of the loop instead");
      }
      scope = scopes_[scope].parent;
    }
    const auto& ports_of = ControlFlowOf(node).ports;
    const auto ports = ports_of != nullptr ? ports_of(node) : std::vector<SubgraphPorts>();
    auto end = node.inputs.end();
    node.subgraphs.resize(ports.size());
    for (int index = static_cast<int>(ports.size()) - 1; index >= 0; --index) {
      const auto results = end - ports[index].results;
      const auto arguments = results - ports[index].arguments;
      node.subgraphs[index] = {{arguments, results}, {}, {results, end}};
      Open(id, index);
      end = arguments;
    }
    std::for_each(node.inputs.begin(), end, [&](Edge input) { ReadIn(scope, input); });
  }

  void Open(int holder, int index) {
    const Node& node = graph_.nodes[holder];
    const Scope outer = scopes_[scope_of_[holder]];
    const int loops = outer.loops + (ControlFlowOf(node).run != nullptr ? 1 : 0);
    if (loops > kMostNestedLoops) Fail("loops may nest only {} deep", kMostNestedLoops);
    const int scope = static_cast<int>(scopes_.size());
    scopes_.push_back({holder, index, scope_of_[holder], outer.depth + 1, loops});
    for (const Edge argument : node.subgraphs[index].arguments) {
      if (!ControlFlowOf(graph_.producer(argument)).is_argument ||
          std::exchange(declared_in_[argument.node], scope) != kUnread) {
        Fail("'{}' must be a state of this loop alone", graph_.producer(argument).name);
      }
      ReadIn(scope, argument);
    }
    for (const Edge result : node.subgraphs[index].results) ReadIn(scope, result);
  }

  void ReadIn(int scope, Edge edge) {
    int& common = scope_of_[edge.node];
    if (common == kUnread) common = scope;
    while (common != scope) {
      int& deeper = scopes_[common].depth >= scopes_[scope].depth ? common : scope;
      deeper = scopes_[deeper].parent;
    }
  }

  /// A tensor from outside a loop is rounded once, and not in each iteration.
  void HoistRounding(int id) {
    const Node& node = graph_.nodes[id];
    if (!IsQuantizer(node) && !node.Is("_contrib_requantize")) return;
    int& scope = scope_of_[id];
    const auto is_inside = [&](Edge input) { return scope_of_[input.node] == scope; };
    while (scopes_[scope].loops > 0 &&
           std::none_of(node.inputs.begin(), node.inputs.end(), is_inside)) {
      scope = scopes_[scope].parent;
    }
  }

  Graph& graph_;
  std::vector<Scope> scopes_{1};
  std::vector<int> scope_of_;
  std::vector<int> declared_in_;  ///< For an argument.
};

}  // namespace

void NestSubgraphs(Graph& graph) {
  for (Node& node : graph.nodes) node.holder.reset();
  if (std::any_of(graph.nodes.begin(), graph.nodes.end(), IsControlFlow)) Nester(graph).Run();
}

std::vector<int> OutermostCalls(const Graph& graph) {
  std::vector<int> calls;
  for (int id = 0; id < graph.size(); ++id) {
    if (graph.nodes[id].op != nullptr && !graph.nodes[id].holder) calls.push_back(id);
  }
  return calls;
}

}  // namespace requant
