#include "runtime/place_buffers.h"

#include <utility>

#include "runtime/arena.h"
#include "runtime/result_memory.h"

namespace requant {
namespace {

/// Takes large results out of the arena, with the buffers that they overwrite.
void PlaceLargeResults(const std::vector<int>& uses, std::vector<size_t>& bytes, Plan& plan) {
  std::vector<int>& outputs = plan.buffer_outputs;
  outputs.assign(bytes.size(), -1);
  for (int index = 0; !plan.pause && index < static_cast<int>(plan.outputs.size()); ++index) {
    const Slot& slot = plan.outputs[index];
    if (slot.buffer < 0 || slot.tensor.layout() != Layout::kRowMajor ||
        bytes[slot.buffer] < kLargeResultBytes)
      continue;
    outputs[slot.buffer] = index;
    bytes[slot.buffer] = 0;
  }
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    if (outputs[step->first_buffer] < 0) continue;
    const int spare = std::exchange(step->spare_buffer, -1);
    // Only its writer and this step use it.
    if (spare < 0 || uses[spare] != 2) continue;
    outputs[spare] = outputs[step->first_buffer];
    bytes[spare] = 0;
  }
}

}  // namespace

void PlaceBuffers(std::vector<size_t> bytes, Plan& plan) {
  // A buffer goes back to the arena when the step that writes it and all that read it are done.
  std::vector<int> uses(bytes.size(), 1);
  for (const PlannedStep& step : plan.steps) {
    for (int input = 0; input < step.inputs; ++input) {
      const int buffer = plan.places[step.first_place + input].buffer;
      if (buffer >= 0) ++uses[buffer];
    }
  }
  for (const Slot& output : plan.outputs) {
    if (output.buffer >= 0) ++uses[output.buffer];
  }

  PlaceLargeResults(uses, bytes, plan);

  ArenaPlanner arena;
  std::vector<size_t>& offsets = plan.buffer_offsets;
  offsets.resize(bytes.size());
  const auto end_use = [&](int buffer) {
    if (buffer >= 0 && --uses[buffer] == 0) arena.GiveBack(offsets[buffer], bytes[buffer]);
  };
  for (const PlannedStep& step : plan.steps) {
    int buffer = step.first_buffer;
    if (step.spare_buffer >= 0 && uses[step.spare_buffer] == 1) {
      offsets[buffer++] = offsets[step.spare_buffer];
      bytes[step.spare_buffer] = 0;
    }
    for (; buffer <= step.scratch_buffer(); ++buffer) offsets[buffer] = arena.Take(bytes[buffer]);
    for (buffer = step.scratch_buffer(); buffer >= step.first_buffer; --buffer) end_use(buffer);
    for (int input = 0; input < step.inputs; ++input) {
      end_use(plan.places[step.first_place + input].buffer);
    }
  }
  plan.arena_bytes = arena.size();
}

}  // namespace requant
