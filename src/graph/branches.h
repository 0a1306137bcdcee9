#pragma once

// Graphs are flat, also where a model has an `If`: the nodes of both branches stand among the
// others, and one node chooses between their results. So passes need not know of branches.

#include <functional>
#include <optional>
#include <vector>

#include "requant/plugin/graph.h"

namespace requant {

/// The node's inputs are a condition, one tensor for each output if it holds, and one for each if
/// not. What only the other side needs does not run.
struct FChoosesBranch {
  using Type = bool;
};

/// Whether such a node hands on its first side. Throws unless the condition is one value.
bool TakesThen(const Node& choice, const Tensor& condition);

/// The inputs that it hands on.
std::vector<Edge> ChosenInputs(const Node& choice, const Tensor& condition);

/// Which branch each node of a graph belongs to: the innermost that holds all its readers.
class Branches {
 public:
  static constexpr int kAlways = 0;

  struct Branch {
    int choice = -1;  ///< The node that chooses.
    bool is_then = false;
    int parent = kAlways;
    int depth = 0;
  };

  explicit Branches(const Graph& graph);

  int of(int node) const { return of_node_[node]; }
  const Branch& operator[](int branch) const { return branches_[branch]; }

  /// Whether a node runs. Nothing if `value_of` has no data for a condition that decides it; `open`
  /// is then set to that. A condition that comes after the node does not count.
  std::optional<bool> Runs(int node, const std::function<Tensor(Edge)>& value_of,
                           Edge* open = nullptr) const;

 private:
  int Common(int a, int b) const;

  const Graph& graph_;
  std::vector<Branch> branches_{1};
  std::vector<int> of_node_;
};

}  // namespace requant
