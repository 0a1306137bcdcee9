#include "runtime/plan.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/strided.h"
#include "graph/forward.h"
#include "graph/inference/node_inference.h"
#include "graph/inference/shape_inference.h"
#include "graph/node_error.h"
#include "graph/subgraphs.h"
#include "requant/plugin/op.h"
#include "runtime/place_buffers.h"

namespace requant {
namespace {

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
  StepBuilder(const Program& program, Progress& progress)
      : program_(program), progress_(progress) {}

  /// Does the next task. Returns false if the plan must pause for it.
  bool Advance() {
    Progress::Task& task = progress_.tasks.back();
    const Node& node = program_.graph.nodes[task.node];
    if (!task.sources.empty()) {
      HandOn(task.node, task.sources);
    } else if (ControlFlowOf(node).run != nullptr) {
      return false;
    } else if (const auto& pick = ControlFlowOf(node).pick) {
      const Tensor condition = SlotOf(node.inputs[0]).tensor;
      if (!condition.has_data()) return Await(node.inputs[0]);
      const Subgraph& picked = node.subgraphs[pick(node, condition)];
      task.sources = picked.results;
      progress_.Schedule(picked.nodes);
      return true;
    } else {
      try {
        AddCall(task.node);
      } catch (const UnknownValue& unknown) {
        return Await(node.inputs[unknown.input]);
      }
    }
    progress_.tasks.pop_back();
    return true;
  }

  std::vector<Slot> SlotsOf(const std::vector<Edge>& edges) const {
    std::vector<Slot> slots;
    slots.reserve(edges.size());
    for (const Edge edge : edges) slots.push_back(SlotOf(edge));
    return slots;
  }

  std::vector<PlannedStep> steps;
  std::vector<size_t> buffer_bytes;

 private:
  Slot SlotOf(Edge edge) const { return progress_.SlotOf(program_.graph, edge); }

  bool Await(Edge edge) {
    progress_.awaited = edge;
    return false;
  }

  int NewBuffer(size_t bytes) {
    buffer_bytes.push_back(bytes);
    return static_cast<int>(buffer_bytes.size()) - 1;
  }

  Slot InLayout(Edge edge, const Slot& slot, Layout layout, int reader) {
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

  /// Gives each output a buffer. Later nodes read those that have data as constants.
  void AddOutputs(const std::vector<Tensor>& outputs, PlannedStep& planned) {
    for (const Tensor& output : outputs) {
      const Edge edge{planned.node, static_cast<int>(planned.out.size())};
      planned.out.push_back({WithoutData(output, output.layout()), -1, NewBuffer(output.bytes())});
      progress_.slots[edge] = output.has_data() ? Slot{output} : planned.out.back();
    }
  }

  /// Copies, so that an observer sees the node's results.
  void HandOn(int id, const std::vector<Edge>& sources) {
    PlannedStep planned;
    planned.node = id;
    planned.in = SlotsOf(sources);
    AddOutputs(TensorsOf(planned.in), planned);
    planned.step.run = CopyEach;
    planned.scratch_buffer = NewBuffer(0);
    steps.push_back(std::move(planned));
  }

  void AddCall(int id) {
    const Node& node = program_.graph.nodes[id];
    PlannedStep planned;
    planned.node = id;
    planned.in = SlotsOf(node.inputs);
    const std::vector<Layout> layouts = InputLayouts(node, TensorsOf(planned.in));
    for (int input = 0; input < static_cast<int>(layouts.size()); ++input) {
      Slot& slot = planned.in[input];
      slot = ReadsOnlyShape(node, input) ? Slot{WithoutData(slot.tensor, layouts[input])}
                                         : InLayout(node.inputs[input], slot, layouts[input], id);
    }
    const std::vector<Tensor> in = TensorsOf(planned.in);
    const std::vector<Tensor> known = InferForBinding(node, in);
    if (known[0].has_data()) {
      for (int index = 0; index < node.num_outputs; ++index) {
        progress_.slots[{id, index}] = {known[index]};
      }
      return;
    }
    AddOutputs(known, planned);
    const std::vector<Tensor> out = TensorsOf(planned.out);
    const OpCall call{node, in, out};
    planned.step = program_.prepared[id] ? program_.prepared[id]->Bind(call) : ComputeStep(call);
    planned.scratch_buffer = NewBuffer(planned.step.scratch_bytes);
    if (const auto* in_place = AttrOf<FInPlace>(node)) planned.in_place = (*in_place)(node);
    steps.push_back(std::move(planned));
  }

  const Program& program_;
  Progress& progress_;
  std::map<Edge, std::optional<Slot>> reordered_;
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

}  // namespace

Plan::Plan(const Program& program, Progress progress) {
  const Graph& graph = program.graph;
  StepBuilder builder(program, progress);
  for (bool goes_on = true; goes_on && !progress.tasks.empty();) {
    goes_on = AtNode(graph.nodes[progress.tasks.back().node], [&] { return builder.Advance(); });
  }
  if (progress.tasks.empty()) {
    outputs = builder.SlotsOf(progress.results);
  } else {
    std::optional<Slot> awaited;
    if (progress.awaited) awaited = progress.SlotOf(graph, *progress.awaited);
    outputs = progress.Suspend(graph);
    if (awaited) outputs.push_back(*awaited);
    pause = std::move(progress);
  }
  steps = std::move(builder.steps);
  DropUnneededSteps(builder.buffer_bytes.size(), *this);
  PlaceBuffers(std::move(builder.buffer_bytes), *this);
}

}  // namespace requant
