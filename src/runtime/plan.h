#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "runtime/program.h"

namespace requant {

/// A tensor of a plan. With neither an input nor a buffer it is a constant, and `tensor` has its
/// data.
struct Slot {
  Tensor tensor;
  int input = -1;
  int buffer = -1;
};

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

/// A program for one set of input shapes and types: its steps, and each tensor's place in one
/// arena.
struct Plan {
  /// `inputs` are in the program's order. Their data is not read.
  Plan(const Program& program, const std::vector<Tensor>& inputs);

  std::vector<PlannedStep> steps;
  std::vector<Slot> outputs;
  std::vector<size_t> buffer_offsets;
  size_t arena_bytes = 0;
};

}  // namespace requant
