#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "runtime/program.h"
#include "runtime/progress.h"

namespace requant {

struct PlannedStep {
  /// The node that runs, or for a change of layout the one that needs it.
  int node = 0;
  bool changes_layout = false;
  Step step;
  std::vector<Slot> in;
  std::vector<Slot> out;
  int scratch_buffer = 0;
  /// The input whose memory the first output may take.
  std::optional<int> in_place;
};

/// A program or a subgraph for one set of input shapes and types: its steps, and each tensor's
/// place in one arena. Where a shape or a branch depends on data, and at a loop, the plan pauses,
/// and another takes over.
struct Plan {
  Plan(const Program& program, Progress progress);

  std::vector<PlannedStep> steps;
  /// The results. Or, at a pause, the tensors that later plans take as further inputs, and then the
  /// awaited one, if any.
  std::vector<Slot> outputs;
  std::optional<Progress> pause;
  std::vector<size_t> buffer_offsets;
  size_t arena_bytes = 0;
};

}  // namespace requant
