#pragma once

// What an operator that holds subgraphs says about itself. In place of FInferShape it has
// FInferFacts, and in place of FCompute either FPicksSubgraph or FRunsSubgraphs.

#include <functional>
#include <optional>
#include <vector>

#include "graph/tensor_facts.h"

namespace requant {

struct SubgraphPorts {
  int arguments = 0;
  int results = 0;
};

/// After its own inputs, the node lists the arguments and then the results of each subgraph.
struct FSubgraphs {
  using Type = std::function<std::vector<SubgraphPorts>(const Node&)>;
};

/// The node is an argument of a subgraph. Its input is the first value, and lies outside.
struct FIsArgument {
  using Type = bool;
};

/// What holds for the outputs. It also gets the inputs that no run can compute.
struct FInferFacts {
  using Type =
      std::function<std::vector<TensorFacts>(const Node&, const std::vector<TensorFacts>&)>;
};

/// The one subgraph that runs, for this value of the first input. Its results are the node's.
struct FPicksSubgraph {
  using Type = std::function<int(const Node&, const Tensor&)>;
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

/// Gives the node's outputs, which may have any shapes.
struct FRunsSubgraphs {
  using Type = std::function<std::vector<Tensor>(const Node&, SubgraphRunner&)>;
};

/// Whether only a run can give the node's outputs, even if all its inputs are constants.
inline bool IsControlFlow(const Node& node) {
  return AttrOf<FSubgraphs>(node) != nullptr || HasFlag<FIsArgument>(node);
}

/// Sets Node::subgraphs and Node::holder. Throws if an argument is read outside its subgraph.
void NestSubgraphs(Graph& graph);

/// The calls that are in no subgraph.
std::vector<int> OutermostCalls(const Graph& graph);

}  // namespace requant
