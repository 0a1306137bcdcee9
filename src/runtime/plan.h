#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "graph/edge_map.h"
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

/// How far binding has come, and what it knows of each tensor.
struct Progress {
  int next_node = 0;
  EdgeMap<Slot> slots;
  int input_count = 0;
  /// The tensor whose elements binding needs to go on.
  Edge awaited;
};

/// A program for one set of input shapes and types: its steps, and each tensor's place in one
/// arena. Where a shape or a branch depends on data, the plan pauses, and another takes over.
struct Plan {
  /// `inputs` are in the program's order. Their data is not read.
  Plan(const Program& program, const std::vector<Tensor>& inputs);
  /// Goes on from a pause, at which the awaited tensor was `value`.
  Plan(const Program& program, Progress paused, const Tensor& value);

  std::vector<PlannedStep> steps;
  /// The model's outputs. Or, at a pause, the tensors that later plans take as further inputs, and
  /// then the awaited one.
  std::vector<Slot> outputs;
  std::optional<Progress> pause;
  std::vector<size_t> buffer_offsets;
  size_t arena_bytes = 0;
};

}  // namespace requant
