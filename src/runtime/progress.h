#pragma once

// Where binding starts: at the inputs, after a pause, or in a subgraph.

#include <optional>
#include <unordered_map>
#include <vector>

#include "runtime/binding.h"
#include "runtime/program.h"

namespace requant {

/// A tensor of a plan. With neither an input nor a buffer it is a constant, and `tensor` has its
/// data unless only its shape is read.
struct Slot {
  Tensor tensor;
  int input = -1;
  int buffer = -1;
};

/// What is left to bind, and what binding knows of each tensor. Of the tensors that these functions
/// take as further inputs of a plan, they read no data.
struct Progress {
  struct Task {
    int node;
    /// If there are any, the node only hands these on.
    std::vector<Edge> sources = {};
  };
  struct EdgeHash {
    size_t operator()(Edge edge) const noexcept {
      constexpr size_t kSpread = 1000003;
      return static_cast<size_t>(edge.node) + kSpread * static_cast<size_t>(edge.index);
    }
  };

  /// `inputs` are in the graph's order.
  static Progress AtStart(const Program& program, const std::vector<Tensor>& inputs);
  /// After a pause for the elements of a tensor.
  Progress WithAwaited(const Tensor& value) const;
  /// At a pause for a node that runs its subgraphs: for one of those, and for what follows it.
  Progress InSubgraph(const Graph& graph, int index, const std::vector<Tensor>& arguments) const;
  Progress WithOutputs(const std::vector<Tensor>& outputs) const;

  /// Puts the nodes ahead of all other tasks.
  void Schedule(const std::vector<int>& nodes);
  Slot SlotOf(const Graph& graph, Edge edge) const;
  /// Forgets what no task reads. Makes the other buffers further inputs, and returns them.
  std::vector<Slot> Suspend(const Graph& graph);

  std::vector<Task> tasks;  ///< The next is the last.
  std::vector<Edge> results;
  std::unordered_map<Edge, Slot, EdgeHash> slots;  ///< But those of parameters.
  int input_count = 0;
  /// At a pause, the tensor whose elements binding needs. Without one, the next task's node runs
  /// its subgraphs.
  std::optional<Edge> awaited;

 private:
  void AddInput(Edge edge, const Tensor& tensor);
};

}  // namespace requant
