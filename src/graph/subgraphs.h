#pragma once

// What an operator that holds subgraphs says about itself, in place of FInferShape and FCompute.

#include <functional>
#include <optional>
#include <vector>

#include "graph/inference/tensor_facts.h"
#include "requant/plugin/op_attrs.h"

namespace requant {

struct SubgraphPorts {
  int arguments = 0;
  int results = 0;
};

/// What a run lends to a node that runs its subgraphs itself.
class SubgraphRunner {
 public:
  virtual ~SubgraphRunner() = default;

  virtual const Graph& graph() const = 0;
  /// One of the node's own inputs, or an argument's first value.
  virtual Tensor Read(Edge edge) const = 0;
  virtual std::vector<Tensor> Run(int subgraph, const std::vector<Tensor>& arguments) = 0;
  /// What the results would be like, without running anything.
  virtual std::vector<TensorFacts> Describe(int subgraph) const = 0;
};

/// The FFamily rule of If, Loop and a loop's arguments. Of the last three members, one is set.
struct ControlFlow {
  /// What holds for the outputs. It also gets the inputs that no run can compute.
  std::function<std::vector<TensorFacts>(const Node&, const std::vector<TensorFacts>&)> infer_facts;
  /// After its own inputs, the node lists the arguments and then the results of each subgraph.
  std::function<std::vector<SubgraphPorts>(const Node&)> ports;
  /// The one subgraph that runs, for this value of the first input. Its results are the node's.
  std::function<int(const Node&, const Tensor&)> pick;
  /// Gives the node's outputs, which may have any shapes.
  std::function<std::vector<Tensor>(const Node&, SubgraphRunner&)> run;
  /// The node is an argument of a subgraph. Its input is the first value, and lies outside.
  bool is_argument = false;
};

/// For any other node, no member is set.
inline const ControlFlow& ControlFlowOf(const Node& node) {
  static const ControlFlow kNone;
  const auto* rule = FamilyOf<ControlFlow>(node);
  return rule != nullptr ? *rule : kNone;
}

/// Whether only a run can give the node's outputs, even if all its inputs are constants.
inline bool IsControlFlow(const Node& node) { return FamilyOf<ControlFlow>(node) != nullptr; }

/// Sets Node::subgraphs and Node::holder. Throws if an argument is read outside its subgraph.
void NestSubgraphs(Graph& graph);

/// The calls that are in no subgraph.
std::vector<int> OutermostCalls(const Graph& graph);

}  // namespace requant
