#include "runtime/plan.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/strided.h"
#include "graph/branches.h"
#include "graph/forward.h"
#include "graph/inference.h"
#include "graph/node_error.h"
#include "requant/plugin/op.h"
#include "runtime/place_buffers.h"

namespace requant {
namespace {

Tensor WithoutData(const Tensor& tensor, Layout layout) {
  return Tensor::View(nullptr, tensor.dtype(), tensor.shape(), layout);
}

std::vector<Tensor> TensorsOf(const std::vector<Slot>& slots) {
  std::vector<Tensor> tensors;
  tensors.reserve(slots.size());
  for (const Slot& slot : slots) tensors.push_back(slot.tensor);
  return tensors;
}

void CopyEach(const OpCall& call) {
  for (size_t index = 0; index < call.in.size(); ++index) Copy(call.in[index], call.out[index]);
}

/// Turns nodes into steps, and gives each result a buffer of its own.
class StepBuilder {
 public:
  StepBuilder(const Program& program, EdgeMap<Slot>& slots)
      : program_(program), branches_(program.graph), slots_(slots), reordered_(program.graph) {}

  /// Returns the tensor whose elements it needs first, if there is one.
  std::optional<Edge> Add(int id) {
    const Node& node = program_.graph.nodes[id];
    Edge condition;
    const std::optional<bool> runs = branches_.Runs(
        id, [&](Edge edge) { return slots_[edge].tensor; }, &condition);
    if (!runs) return condition;
    if (!*runs) return std::nullopt;
    try {
      HasFlag<FChoosesBranch>(node) ? AddChoice(id) : AddCall(id);
    } catch (const UnknownValue& unknown) {
      return node.inputs[unknown.input];
    }
    return std::nullopt;
  }

  std::vector<PlannedStep> steps;
  std::vector<size_t> buffer_bytes;

 private:
  int NewBuffer(size_t bytes) {
    buffer_bytes.push_back(bytes);
    return static_cast<int>(buffer_bytes.size()) - 1;
  }

  Slot InLayout(Edge edge, Layout layout, int reader) {
    Slot slot = slots_[edge];
    const Tensor& tensor = slot.tensor;
    if (tensor.has_data() || tensor.layout() == layout || LayoutsCoincide(tensor.shape())) {
      return {tensor.As(layout), slot.input, slot.buffer};
    }
    std::optional<Slot>& other = reordered_[edge];
    if (!other) {
      other = {WithoutData(tensor, layout), -1, NewBuffer(tensor.bytes())};
      const Step copy{CopyEach, 0, "", 0};
      steps.push_back({reader, true, copy, {slot}, {*other}, NewBuffer(0), std::nullopt});
    }
    return *other;
  }

  /// Makes the node's range outputs constants, if they are known before the run.
  void FoldRange(int id, const std::vector<Tensor>& in, std::vector<Tensor> out) {
    const Node& node = program_.graph.nodes[id];
    const int first = DataOutputCount(node);
    if (first == node.num_outputs) return;
    for (int index = first; index < node.num_outputs; ++index) {
      out[index] = Tensor(out[index].dtype(), out[index].shape());
    }
    if (!TryInferRange({node, in, out})) return;
    for (int index = first; index < node.num_outputs; ++index) slots_[{id, index}] = {out[index]};
  }

  /// Computes the node now, if all that it reads is known. Each plan keeps such results, so large
  /// ones are left to the run.
  bool Fold(int id, const std::vector<Tensor>& in, const std::vector<Tensor>& out) {
    constexpr size_t kMostBytes = size_t{1} << 20;
    const Node& node = program_.graph.nodes[id];
    for (int input = 0; input < static_cast<int>(in.size()); ++input) {
      if (!in[input].has_data() && !ReadsOnlyShape(node, input)) return false;
    }
    if (out[0].bytes() > kMostBytes) return false;
    const std::vector<Tensor> values = Evaluate(node, in);
    for (int index = 0; index < node.num_outputs; ++index) slots_[{id, index}] = {values[index]};
    return true;
  }

  /// Copies, so that an observer sees the node's results.
  void AddChoice(int id) {
    const Node& node = program_.graph.nodes[id];
    const Tensor& condition = slots_[node.inputs[0]].tensor;
    if (!condition.has_data()) throw UnknownValue{0};
    PlannedStep planned;
    planned.node = id;
    planned.in = slots_.Gather(ChosenInputs(node, condition));
    for (int index = 0; index < node.num_outputs; ++index) {
      const Tensor& chosen = planned.in[index].tensor;
      planned.out.push_back({WithoutData(chosen, chosen.layout()), -1, NewBuffer(chosen.bytes())});
      slots_[{id, index}] = chosen.has_data() ? planned.in[index] : planned.out.back();
    }
    planned.step.run = CopyEach;
    planned.scratch_buffer = NewBuffer(0);
    steps.push_back(std::move(planned));
  }

  void AddCall(int id) {
    const Node& node = program_.graph.nodes[id];
    PlannedStep planned;
    planned.node = id;
    planned.in = slots_.Gather(node.inputs);
    const std::vector<Layout> layouts = InputLayouts(node, TensorsOf(planned.in));
    for (int input = 0; input < static_cast<int>(layouts.size()); ++input) {
      Slot& slot = planned.in[input];
      slot = ReadsOnlyShape(node, input) ? Slot{WithoutData(slot.tensor, layouts[input])}
                                         : InLayout(node.inputs[input], layouts[input], id);
    }
    const std::vector<Tensor> in = TensorsOf(planned.in);
    const std::vector<Tensor> out = DescribeOutputs(node, in);
    if (Fold(id, in, out)) return;
    for (int index = 0; index < node.num_outputs; ++index) {
      planned.out.push_back({out[index], -1, NewBuffer(out[index].bytes())});
      slots_[{id, index}] = planned.out.back();
    }
    FoldRange(id, in, out);
    const OpCall call{node, in, out};
    planned.step = program_.prepared[id] ? program_.prepared[id]->Bind(call) : ComputeStep(call);
    planned.scratch_buffer = NewBuffer(planned.step.scratch_bytes);
    if (const auto* in_place = AttrOf<FInPlace>(node)) planned.in_place = (*in_place)(node);
    steps.push_back(std::move(planned));
  }

  const Program& program_;
  Branches branches_;
  EdgeMap<Slot>& slots_;
  EdgeMap<std::optional<Slot>> reordered_;
};

/// Drops the steps whose results only lent their shapes.
void DropUnneededSteps(size_t buffer_count, Plan& plan) {
  std::vector<bool> needed(buffer_count);
  const auto need = [&](const std::vector<Slot>& slots) {
    for (const Slot& slot : slots) {
      if (slot.buffer >= 0) needed[slot.buffer] = true;
    }
  };
  const auto is_unneeded = [&](const PlannedStep& step) {
    return std::none_of(step.out.begin(), step.out.end(),
                        [&](const Slot& slot) { return needed[slot.buffer]; });
  };
  need(plan.outputs);
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    if (!is_unneeded(*step)) need(step->in);
  }
  plan.steps.erase(std::remove_if(plan.steps.begin(), plan.steps.end(), is_unneeded),
                   plan.steps.end());
}

/// Makes each buffer that is still to be read an output of this plan, and an input of the next.
void Pause(const Graph& graph, Progress progress, Plan& plan) {
  const Slot awaited = progress.slots[progress.awaited];
  std::set<Edge> still_read;
  for (const Output& output : graph.outputs) still_read.insert(output.edge);
  for (int id = progress.next_node; id < graph.size(); ++id) {
    still_read.insert(graph.nodes[id].inputs.begin(), graph.nodes[id].inputs.end());
  }
  for (const Edge edge : still_read) {
    Slot& slot = progress.slots[edge];
    if (slot.buffer < 0) continue;
    plan.outputs.push_back(slot);
    slot = {slot.tensor, progress.input_count++};
  }
  plan.outputs.push_back(awaited);
  plan.pause = std::move(progress);
}

void Bind(const Program& program, Progress progress, Plan& plan) {
  const Graph& graph = program.graph;
  StepBuilder builder(program, progress.slots);
  std::optional<Edge> awaited;
  for (; progress.next_node < graph.size(); ++progress.next_node) {
    const Node& node = graph.nodes[progress.next_node];
    if (node.op != nullptr) awaited = AtNode(node, [&] { return builder.Add(progress.next_node); });
    if (awaited) break;
  }
  if (awaited) {
    progress.awaited = *awaited;
    Pause(graph, std::move(progress), plan);
  } else {
    for (const Output& output : graph.outputs) plan.outputs.push_back(progress.slots[output.edge]);
  }
  plan.steps = std::move(builder.steps);
  DropUnneededSteps(builder.buffer_bytes.size(), plan);
  PlaceBuffers(std::move(builder.buffer_bytes), plan);
}

}  // namespace

Plan::Plan(const Program& program, const std::vector<Tensor>& inputs) {
  Progress start{0, EdgeMap<Slot>(program.graph), 0, {}};
  for (int id = 0; id < program.graph.size(); ++id) {
    const Node& node = program.graph.nodes[id];
    if (node.is_parameter) start.slots[{id, 0}] = {node.value};
    if (!node.is_input()) continue;
    const Tensor& input = inputs[start.input_count];
    start.slots[{id, 0}] = {WithoutData(input, input.layout()), start.input_count++};
  }
  Bind(program, std::move(start), *this);
}

Plan::Plan(const Program& program, Progress paused, const Tensor& value) {
  paused.slots[paused.awaited] = {value};
  Bind(program, std::move(paused), *this);
}

}  // namespace requant
