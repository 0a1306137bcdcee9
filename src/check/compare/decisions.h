#pragma once

// Where layers follow a selection, or a duration that is rounded to whole frames, the least error
// gives them other data, of another length. So both models are given the reference's decisions
// there, as in teacher forcing, and what each would have decided by is measured apart.

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "requant/plugin/graph.h"
#include "runtime/executor.h"

namespace requant {

class Decisions {
 public:
  /// There are none.
  Decisions() = default;
  Decisions(const Graph& reference, int threads);

  /// Whether another form of the reference takes the same ones. Another tool's may not.
  bool AreThoseOf(const Graph& graph) const;
  /// Whether an output is the waveform of a model that decides on lengths.
  bool IsSound(const NamedTensor& output) const;

  /// The graph with its decisions as further inputs, and what decides as further outputs.
  Graph Forced(const Graph& graph) const;
  /// That graph, cut as by WithSmoothOutputs.
  Graph Measurable(const Graph& graph) const;
  /// Adds those inputs.
  Feed AddTo(Feed feed) const;

 private:
  std::map<std::string, DType> types_;  // By the names of the further inputs.
  std::set<std::string> timed_outputs_;
  std::shared_ptr<const Executor> decider_;
};

}  // namespace requant
