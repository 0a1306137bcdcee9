#include "runtime/place_buffers.h"

#include <algorithm>
#include <utility>

#include "runtime/arena.h"

namespace requant {
namespace {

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

}  // namespace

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

}  // namespace requant
