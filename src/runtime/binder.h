#pragma once

#include <memory>
#include <vector>

#include "runtime/binding.h"
#include "runtime/program.h"

namespace requant {

/// A tensor of the plan that is being made. See Slot for `input` and `buffer`.
struct Operand {
  const Tensor* tensor = nullptr;
  TensorStamp stamp = 0;
  int input = -1;
  int buffer = -1;
  int reordered = -1;      ///< The buffer with a copy in the other layout, once there is one.
  int constant_bytes = 0;  ///< Of what binding has computed, until a step has counted them.
};

/// Binds a program's nodes, for one plan after another. It keeps each node's latest binding, and
/// makes a new one only if the stamp of an input has changed, and no twin has made it already.
/// Twins are nodes with the same operator and attributes, as in each layer of a deep model.
///
/// It is for one thread at a time. A run has emptied the caches since it was last used, so all that
/// it reads of an unchanged node lies in flat arrays.
class Binder {
 public:
  explicit Binder(const Program& program);

  const Program& program() const { return program_; }
  bool IsControlFlow(int node) const { return nodes_[node].is_control_flow; }

  /// A parameter's is always valid. Any other is from an earlier plan until it is set.
  Operand& operator[](Edge edge) { return operands_[nodes_[edge.node].first_output + edge.index]; }
  Operand& InputOf(int node, size_t input) {
    return operands_[sources_[nodes_[node].first_input + input]];
  }

  /// The binding for the node's operands as they are now. It lasts until the node is bound again.
  const std::shared_ptr<const Binding>& Bind(int id);
  TensorStamp StampOf(const Tensor& tensor);

 private:
  struct NodeState {
    int first_input = 0;  // In `sources_` and `bound_stamps_`.
    int inputs = 0;
    int first_output = 0;  // In `operands_`.
    int first_twin = 0;
    bool is_control_flow = false;
    std::shared_ptr<const Binding> latest;
  };
  struct Stamped {
    Tensor tensor;
    TensorStamp stamp = 0;
  };

  /// Whether the latest binding of `bound` was made for the present operands of `node`.
  bool Serves(const NodeState& bound, const NodeState& node) const;
  std::shared_ptr<const Binding> BindAnew(int id);

  const Program& program_;
  std::vector<NodeState> nodes_;
  std::vector<Operand> operands_;
  std::vector<int> sources_;               // For each input of each node: its place in `operands_`.
  std::vector<TensorStamp> bound_stamps_;  // And its stamp in the node's latest binding.
  // Two tables by hash, in which a newcomer replaces what was there. A loss costs only time.
  std::vector<Stamped> recent_tensors_;
  std::vector<int> recent_nodes_;
  TensorStamp last_stamp_ = 0;
};

}  // namespace requant
