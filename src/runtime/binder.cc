#include "runtime/binder.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "graph/subgraphs.h"

namespace requant {
namespace {

/// Larger constants are not searched for among the others. Shapes, axes and ranges are smaller.
constexpr size_t kMostHashedBytes = 256;

bool IsHashed(const Tensor& tensor) {
  return !tensor.has_data() || tensor.bytes() <= kMostHashedBytes;
}

/// A power of two.
size_t TableSizeFor(size_t entries, size_t most) {
  size_t size = 16;
  while (size < most && size < 4 * entries) size *= 2;
  return size;
}

/// Nodes that are equal in this order are twins.
struct ByOperatorAndAttributes {
  bool operator()(const Node* a, const Node* b) const {
    if (a->op != b->op) return std::less<>()(a->op, b->op);
    return std::forward_as_tuple(a->inputs.size(), a->num_outputs, a->attrs) <
           std::forward_as_tuple(b->inputs.size(), b->num_outputs, b->attrs);
  }
};

}  // namespace

Binder::Binder(const Program& program)
    : program_(program),
      recent_tensors_(TableSizeFor(program.graph.nodes.size(), 1024)),
      recent_nodes_(TableSizeFor(program.graph.nodes.size(), 4096)) {
  std::map<const Node*, int, ByOperatorAndAttributes> first_twins;
  std::unordered_map<uint64_t, Operand> constants;
  nodes_.reserve(program.graph.nodes.size());
  for (int id = 0; id < program.graph.size(); ++id) {
    const Node& node = program.graph.nodes[id];
    // A prepared node has its own weights.
    const int first_twin =
        program.prepared[id] ? id : first_twins.try_emplace(&node, id).first->second;
    nodes_.push_back({static_cast<int>(sources_.size()), static_cast<int>(node.inputs.size()),
                      static_cast<int>(operands_.size()), first_twin, requant::IsControlFlow(node),
                      nullptr});
    for (const Edge edge : node.inputs) {
      sources_.push_back(nodes_[edge.node].first_output + edge.index);
    }
    Operand operand{&node.value, ++last_stamp_};
    if (node.is_constant() && IsHashed(node.value)) {
      const Operand& first = constants.try_emplace(HashOfValue(node.value), operand).first->second;
      if (AreSame(*first.tensor, node.value)) operand.stamp = first.stamp;
    }
    operands_.insert(operands_.end(), node.num_outputs, operand);
  }
  bound_stamps_.resize(sources_.size());
}

bool Binder::Serves(const NodeState& bound, const NodeState& node) const {
  if (!bound.latest || bound.first_twin != node.first_twin) return false;
  const TensorStamp* const stamps = bound_stamps_.data() + bound.first_input;
  const int* const sources = sources_.data() + node.first_input;
  for (int input = 0; input < node.inputs; ++input) {
    if (stamps[input] != operands_[sources[input]].stamp) return false;
  }
  return true;
}

const std::shared_ptr<const Binding>& Binder::Bind(int id) {
  NodeState& node = nodes_[id];
  if (Serves(node, node)) return node.latest;
  uint64_t hash = MixHash(1, node.first_twin);
  for (int input = 0; input < node.inputs; ++input) hash = MixHash(hash, InputOf(id, input).stamp);
  int& twin = recent_nodes_[hash & (recent_nodes_.size() - 1)];
  node.latest = Serves(nodes_[twin], node) ? nodes_[twin].latest : BindAnew(id);
  twin = id;
  for (int input = 0; input < node.inputs; ++input) {
    bound_stamps_[node.first_input + input] = InputOf(id, input).stamp;
  }
  return node.latest;
}

std::shared_ptr<const Binding> Binder::BindAnew(int id) {
  const NodeState& node = nodes_[id];
  std::vector<Tensor> inputs;
  inputs.reserve(node.inputs);
  for (int input = 0; input < node.inputs; ++input) inputs.push_back(*InputOf(id, input).tensor);
  auto binding = std::make_shared<Binding>(program_.graph.nodes[id], program_.prepared[id].get(),
                                           std::move(inputs));
  for (size_t index = 0; index < binding->out.size(); ++index) {
    // A change ends at an output that stays as it was.
    const bool stays = node.latest && AreSame(node.latest->out[index], binding->out[index]);
    binding->results[index].stamp =
        stays ? node.latest->results[index].stamp : StampOf(binding->out[index]);
  }
  return binding;
}

TensorStamp Binder::StampOf(const Tensor& tensor) {
  if (!IsHashed(tensor)) return ++last_stamp_;
  Stamped& recent = recent_tensors_[HashOfValue(tensor) & (recent_tensors_.size() - 1)];
  if (recent.stamp == 0 || !AreSame(recent.tensor, tensor)) recent = {tensor, ++last_stamp_};
  return recent.stamp;
}

}  // namespace requant
