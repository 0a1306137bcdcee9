#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/binding.h"
#include "runtime/program.h"
#include "runtime/progress.h"

namespace requant {

class Binder;

/// Where a step's input lies. With neither, the binding has its data, or only its shape is read.
struct InputPlace {
  int input = -1;
  int buffer = -1;
};

struct PlannedStep {
  int scratch_buffer() const { return first_buffer + outputs; }

  std::shared_ptr<const Binding> binding;
  /// The node that runs, or for a change of layout the one that needs it.
  int node = 0;
  bool changes_layout = false;
  /// Its inputs, in Plan::places.
  int first_place = 0;
  int inputs = 0;
  /// The buffers of its outputs follow each other.
  int first_buffer = 0;
  int outputs = 0;
  /// The buffer that the first output may take over, or -1.
  int spare_buffer = -1;
};

/// A program or a subgraph for one set of input shapes and types: its steps, and each tensor's
/// place in one arena. Where a shape or a branch depends on data, and at a loop, the plan pauses,
/// and another takes over.
struct Plan {
  Plan(Binder& binder, Progress progress);

  std::vector<PlannedStep> steps;
  std::vector<InputPlace> places;
  /// The results. Or, at a pause, the tensors that later plans take as further inputs, and then the
  /// awaited one, if any.
  std::vector<Slot> outputs;
  std::optional<Progress> pause;
  std::vector<size_t> buffer_offsets;
  /// For each buffer, the output in whose own memory it lies, or -1 for the arena.
  std::vector<int> buffer_outputs;
  size_t arena_bytes = 0;
  /// An estimate of the memory that it holds, as if it shared none with other plans.
  size_t footprint = 0;
};

}  // namespace requant
