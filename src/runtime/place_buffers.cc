#include "runtime/place_buffers.h"

#include "runtime/arena.h"

namespace requant {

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
