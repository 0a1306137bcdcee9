#include "runtime/plan.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "graph/inference/node_inference.h"
#include "graph/node_error.h"
#include "graph/subgraphs.h"
#include "runtime/binder.h"
#include "runtime/place_buffers.h"

namespace requant {
namespace {

/// Of a constant that a plan keeps alive.
int ConstantBytes(size_t bytes) { return static_cast<int>(std::min<size_t>(bytes, INT_MAX)); }

/// Turns nodes into a plan's steps, and gives each result a buffer of its own.
class StepBuilder {
 public:
  StepBuilder(Binder& binder, Progress& progress, Plan& plan)
      : binder_(binder), graph_(binder.program().graph), progress_(progress), plan_(plan) {
    for (const auto& [edge, slot] : progress.slots) {
      binder[edge] = {&slot.tensor, binder.StampOf(slot.tensor), slot.input};
      if (slot.tensor.has_data()) plan.footprint += slot.tensor.bytes();
    }
    const size_t tasks = progress.tasks.size();
    plan.steps.reserve(tasks);
    plan.places.reserve(3 * tasks);
    buffer_bytes.reserve(3 * tasks);
    done_.reserve(tasks);
  }

  /// Does the next task. Returns false if the plan must pause for it.
  bool Advance() {
    Progress::Task& task = progress_.tasks.back();
    const Node& node = graph_.nodes[task.node];
    if (!task.sources.empty()) {
      HandOn(task.node, task.sources);
    } else if (binder_.IsControlFlow(task.node)) {
      const auto& pick = ControlFlowOf(node).pick;
      if (!pick) return false;
      const Tensor& condition = *binder_[node.inputs[0]].tensor;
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
    done_.push_back(task.node);
    progress_.tasks.pop_back();
    return true;
  }

  Slot SlotOf(Edge edge) const {
    const Operand& operand = binder_[edge];
    return {*operand.tensor, operand.input, operand.buffer};
  }

  /// Tells the progress what the nodes gave, for the plans after a pause.
  void RecordSlots() const {
    for (const int id : done_) {
      for (Edge edge{id, 0}; edge.index < graph_.nodes[id].num_outputs; ++edge.index) {
        progress_.slots[edge] = SlotOf(edge);
      }
    }
  }

  std::vector<size_t> buffer_bytes;

 private:
  bool Await(Edge edge) {
    progress_.awaited = edge;
    return false;
  }

  /// Its inputs are the last of the plan's places. Returns the buffer of its first output.
  int AddStep(int node, const std::shared_ptr<const Binding>& binding, bool changes_layout) {
    const int inputs = static_cast<int>(binding->access.size());
    const int first_place = static_cast<int>(plan_.places.size()) - inputs;
    const int first_buffer = static_cast<int>(buffer_bytes.size());
    for (const Binding::Result& result : binding->results) buffer_bytes.push_back(result.bytes);
    buffer_bytes.push_back(binding->step.scratch_bytes);
    const std::optional<int> in_place = binding->in_place;
    plan_.steps.push_back({binding, node, changes_layout, first_place, inputs, first_buffer,
                           static_cast<int>(binding->results.size()),
                           in_place ? plan_.places[first_place + *in_place].buffer : -1});
    plan_.footprint += binding->footprint;
    return first_buffer;
  }

  void AddPlace(Operand& operand) {
    plan_.places.push_back({operand.input, operand.buffer});
    plan_.footprint += std::exchange(operand.constant_bytes, 0);
  }

  /// Later nodes read the outputs that are known as constants.
  void SetOutputs(int node, const Binding& binding, int first_buffer) {
    Operand* const outputs = &binder_[{node, 0}];
    for (size_t index = 0; index < binding.results.size(); ++index) {
      const Binding::Result& result = binding.results[index];
      outputs[index] = {&binding.out[index], result.stamp};
      if (result.is_known) {
        outputs[index].constant_bytes = ConstantBytes(result.bytes);
      } else {
        outputs[index].buffer = first_buffer + static_cast<int>(index);
      }
    }
  }

  /// Copies, so that an observer sees the node's results.
  void HandOn(int id, const std::vector<Edge>& sources) {
    std::vector<Tensor> tensors;
    tensors.reserve(sources.size());
    for (const Edge source : sources) {
      tensors.push_back(*binder_[source].tensor);
      AddPlace(binder_[source]);
    }
    const auto copy = std::make_shared<Binding>(tensors, tensors);
    for (size_t index = 0; index < sources.size(); ++index) {
      copy->results[index].stamp = binder_[sources[index]].stamp;
    }
    SetOutputs(id, *copy, AddStep(id, copy, false));
  }

  void AddCall(int id) {
    const std::shared_ptr<const Binding>& binding = binder_.Bind(id);
    const std::vector<Binding::Access>& access = binding->access;
    for (size_t input = 0; input < access.size(); ++input) {
      if (access[input] != Binding::Access::kReordered) continue;
      Operand& operand = binder_.InputOf(id, input);
      if (operand.reordered >= 0) continue;
      AddPlace(operand);
      const auto copy =
          std::make_shared<Binding>(std::vector{*operand.tensor}, std::vector{binding->in[input]});
      operand.reordered = AddStep(id, copy, true);
    }
    for (size_t input = 0; input < access.size(); ++input) {
      Operand& operand = binder_.InputOf(id, input);
      if (access[input] == Binding::Access::kDirect) {
        AddPlace(operand);
      } else {
        const bool is_copy = access[input] == Binding::Access::kReordered;
        plan_.places.push_back({-1, is_copy ? operand.reordered : -1});
      }
    }
    SetOutputs(id, *binding, binding->step.run ? AddStep(id, binding, false) : -1);
  }

  Binder& binder_;
  const Graph& graph_;
  Progress& progress_;
  Plan& plan_;
  std::vector<int> done_;
};

/// Drops the steps whose results only lent their shapes.
void DropUnneededSteps(size_t buffer_count, Plan& plan) {
  std::vector<uint8_t> needed(buffer_count);
  const auto is_unneeded = [&](const PlannedStep& step) {
    for (int buffer = step.first_buffer; buffer < step.scratch_buffer(); ++buffer) {
      if (needed[buffer] != 0) return false;
    }
    return true;
  };
  for (const Slot& output : plan.outputs) {
    if (output.buffer >= 0) needed[output.buffer] = 1;
  }
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    if (is_unneeded(*step)) continue;
    for (int input = 0; input < step->inputs; ++input) {
      const int buffer = plan.places[step->first_place + input].buffer;
      if (buffer >= 0) needed[buffer] = 1;
    }
  }
  plan.steps.erase(std::remove_if(plan.steps.begin(), plan.steps.end(), is_unneeded),
                   plan.steps.end());
}

}  // namespace

Plan::Plan(Binder& binder, Progress progress) {
  const Graph& graph = binder.program().graph;
  footprint = sizeof(Plan) + progress.tasks.size() * (sizeof(PlannedStep) + 3 * sizeof(InputPlace));
  StepBuilder builder(binder, progress, *this);
  for (bool goes_on = true; goes_on && !progress.tasks.empty();) {
    goes_on = AtNode(graph.nodes[progress.tasks.back().node], [&] { return builder.Advance(); });
  }
  if (progress.tasks.empty()) {
    outputs.reserve(progress.results.size());
    for (const Edge result : progress.results) outputs.push_back(builder.SlotOf(result));
  } else {
    std::optional<Slot> awaited;
    if (progress.awaited) awaited = builder.SlotOf(*progress.awaited);
    builder.RecordSlots();
    outputs = progress.Suspend(graph);
    if (awaited) outputs.push_back(*awaited);
    for (const auto& [edge, slot] : progress.slots) {
      footprint += sizeof(Slot) + (slot.tensor.has_data() ? slot.tensor.bytes() : 0);
    }
    pause = std::move(progress);
  }
  for (const Slot& output : outputs) {
    footprint += sizeof(Slot) + (output.tensor.has_data() ? output.tensor.bytes() : 0);
  }
  DropUnneededSteps(builder.buffer_bytes.size(), *this);
  PlaceBuffers(std::move(builder.buffer_bytes), *this);
}

}  // namespace requant
