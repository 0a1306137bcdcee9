#include "runtime/plan.h"

#include <algorithm>
#include <utility>

#include "core/strided.h"
#include "graph/edge_map.h"
#include "graph/forward.h"
#include "graph/node_error.h"
#include "requant/plugin/op.h"
#include "runtime/arena.h"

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

/// Turns nodes into steps, and gives each result a buffer of its own.
class StepBuilder {
 public:
  StepBuilder(const Program& program, const std::vector<Tensor>& inputs)
      : program_(program), slots_(program.graph), reordered_(program.graph) {
    int input = 0;
    for (int id = 0; id < program.graph.size(); ++id) {
      const Node& node = program.graph.nodes[id];
      if (node.op != nullptr) {
        AtNode(node, [&] { AddNode(id); });
      } else if (node.is_parameter) {
        slots_[{id, 0}] = {node.value};
      } else {
        slots_[{id, 0}] = {WithoutData(inputs[input], inputs[input].layout()), input};
        ++input;
      }
    }
  }

  const Slot& SlotOf(Edge edge) const { return slots_[edge]; }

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
      const Step copy{[](const OpCall& call) { Copy(call.in[0], call.out[0]); }, 0, "", 0};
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
    if (!(*AttrOf<FInferRange>(node))({node, in, out})) return;
    for (int index = first; index < node.num_outputs; ++index) slots_[{id, index}] = {out[index]};
  }

  void AddNode(int id) {
    const Node& node = program_.graph.nodes[id];
    PlannedStep planned;
    planned.node = id;
    const std::vector<Layout> layouts = InputLayouts(node, TensorsOf(slots_.Gather(node.inputs)));
    for (size_t input = 0; input < layouts.size(); ++input) {
      planned.in.push_back(InLayout(node.inputs[input], layouts[input], id));
    }
    const std::vector<Tensor> in = TensorsOf(planned.in);
    const std::vector<Tensor> out = DescribeOutputs(node, in);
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
  EdgeMap<Slot> slots_;
  EdgeMap<std::optional<Slot>> reordered_;
};

/// The buffer that a step's first output takes over, or -1.
int BufferToOverwrite(const PlannedStep& step, size_t index, const std::vector<size_t>& last_use) {
  if (!step.in_place) return -1;
  const Slot& source = step.in[*step.in_place];
  const Tensor& out = step.out[0].tensor;
  const auto shares_buffer = [&](const Slot& slot) { return slot.buffer == source.buffer; };
  const bool same_order =
      source.tensor.layout() == out.layout() &&
      (out.layout() == Layout::kRowMajor || source.tensor.shape() == out.shape());
  const bool fits =
      source.tensor.size() == out.size() && source.tensor.bytes() == out.bytes() && same_order;
  return source.buffer >= 0 && last_use[source.buffer] == index && fits &&
                 std::count_if(step.in.begin(), step.in.end(), shares_buffer) == 1
             ? source.buffer
             : -1;
}

/// Gives each buffer a place for the steps from its writer to its last reader.
void PlaceBuffers(std::vector<size_t> bytes, Plan& plan) {
  std::vector<size_t> last_use(bytes.size());
  const auto for_each_buffer = [](const PlannedStep& step, const auto& visit) {
    visit(step.scratch_buffer);
    for (const auto* slots : {&step.in, &step.out}) {
      for (const Slot& slot : *slots) {
        if (slot.buffer >= 0) visit(slot.buffer);
      }
    }
  };
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    for_each_buffer(plan.steps[index], [&](int buffer) { last_use[buffer] = index; });
  }
  for (const Slot& output : plan.outputs) {
    if (output.buffer >= 0) last_use[output.buffer] = plan.steps.size();
  }

  ArenaPlanner arena;
  std::vector<size_t>& offsets = plan.buffer_offsets;
  offsets.resize(bytes.size());
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const PlannedStep& step = plan.steps[index];
    const int overwritten = BufferToOverwrite(step, index, last_use);
    for (const Slot& output : step.out) {
      const bool inherits = overwritten >= 0 && &output == step.out.data();
      offsets[output.buffer] = inherits ? offsets[overwritten] : arena.Take(bytes[output.buffer]);
    }
    if (overwritten >= 0) bytes[overwritten] = 0;
    offsets[step.scratch_buffer] = arena.Take(bytes[step.scratch_buffer]);
    for_each_buffer(step, [&](int buffer) {
      if (last_use[buffer] == index) {
        arena.GiveBack(offsets[buffer], std::exchange(bytes[buffer], 0));
      }
    });
  }
  plan.arena_bytes = arena.size();
}

}  // namespace

Plan::Plan(const Program& program, const std::vector<Tensor>& inputs) {
  StepBuilder builder(program, inputs);
  for (const Output& output : program.graph.outputs) outputs.push_back(builder.SlotOf(output.edge));
  steps = std::move(builder.steps);
  PlaceBuffers(std::move(builder.buffer_bytes), *this);
}

}  // namespace requant
