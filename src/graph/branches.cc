#include "graph/branches.h"

#include "graph/node_error.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op.h"

namespace requant {
namespace {

constexpr int kUnread = -1;

}  // namespace

bool TakesThen(const Node& choice, const Tensor& condition) {
  if (condition.size() != 1) {
    throw NodeError(choice,
                    Format("the condition is {}, but must be one value", condition.shape()));
  }
  return condition.ToVector<double>()[0] != 0;
}

std::vector<Edge> ChosenInputs(const Node& choice, const Tensor& condition) {
  const auto first =
      choice.inputs.begin() + 1 + (TakesThen(choice, condition) ? 0 : choice.num_outputs);
  return {first, first + choice.num_outputs};
}

Branches::Branches(const Graph& graph) : graph_(graph), of_node_(graph.size(), kUnread) {
  for (const Output& output : graph.outputs) of_node_[output.edge.node] = kAlways;
  for (int id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    if (of_node_[id] == kUnread) of_node_[id] = kAlways;
    const int own = of_node_[id];
    const int first_side = static_cast<int>(branches_.size());
    const bool chooses = HasFlag<FChoosesBranch>(node);
    if (chooses) {
      for (const bool is_then : {true, false}) {
        branches_.push_back({id, is_then, own, branches_[own].depth + 1});
      }
    }
    for (int input = 0; input < static_cast<int>(node.inputs.size()); ++input) {
      const int reader = chooses && input > 0 ? first_side + (input - 1) / node.num_outputs : own;
      int& branch = of_node_[node.inputs[input].node];
      branch = branch == kUnread ? reader : Common(branch, reader);
    }
  }
}

int Branches::Common(int a, int b) const {
  while (a != b) {
    int& deeper = branches_[a].depth >= branches_[b].depth ? a : b;
    deeper = branches_[deeper].parent;
  }
  return a;
}

std::optional<bool> Branches::Runs(int node, const std::function<Tensor(Edge)>& value_of,
                                   Edge* open) const {
  std::optional<bool> runs = true;
  // From the inside out, so that the outermost condition that says no, or nothing, has the last
  // word.
  for (int branch = of(node); branch != kAlways; branch = branches_[branch].parent) {
    const Node& choice = graph_.nodes[branches_[branch].choice];
    const Edge condition = choice.inputs[0];
    if (condition.node > node) continue;
    const Tensor value = value_of(condition);
    if (!value.has_data()) {
      runs.reset();
      if (open != nullptr) *open = condition;
    } else if (TakesThen(choice, value) != branches_[branch].is_then) {
      runs = false;
    }
  }
  return runs;
}

}  // namespace requant
