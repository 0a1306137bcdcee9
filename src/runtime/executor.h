#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/fork.h"
#include "runtime/plan.h"

namespace requant {

/// Runs a graph as it is: binds a plan for each set of input shapes, and gives each run an arena.
class Executor {
 public:
  /// Sees the tensors of a run, each before any later step can overwrite it. It sees the steps of
  /// a loop in each iteration.
  class Observer {
   public:
    virtual ~Observer() = default;
    virtual void OnStart(const std::vector<Tensor>& inputs) = 0;
    /// An input is spent if the step ran in place.
    virtual void OnStep(const PlannedStep& step, const OpCall& call) = 0;
  };

  Executor(Graph graph, int threads);
  ~Executor();

  std::vector<NamedTensor> Run(const Feed& feed, Observer* observer = nullptr) const;

  const Program& program() const { return program_; }
  int threads() const { return threads_; }

 private:
  struct BoundPlan;
  struct Sequel;
  struct Plans;
  struct Workspace;
  class Turn;
  class Runner;

  std::shared_ptr<const BoundPlan> PlanFor(const std::vector<Tensor>& inputs) const;
  /// For a subgraph of the node at which a plan has paused, with these arguments. Or else for the
  /// rest, with the awaited value or that node's outputs.
  std::shared_ptr<const Plan> PlanAfter(const std::shared_ptr<const Plan>& paused,
                                        std::optional<int> subgraph,
                                        const std::vector<Tensor>& given) const;
  /// Runs a plan and those that follow its pauses. Returns the last, whose outputs are the results.
  std::shared_ptr<const Plan> RunToEnd(std::shared_ptr<const Plan> plan, Workspace& workspace,
                                       Observer* observer) const;

  int threads_;
  Program program_;
  mutable ForkSafeMutex plans_mutex_;
  std::unique_ptr<Plans> plans_;
  mutable ForkSafeMutex workspaces_mutex_;
  mutable std::vector<std::unique_ptr<Workspace>> idle_workspaces_;
  mutable int runs_ = 0;  // Under way, in the process at `fork_depth_`.
  mutable int fork_depth_ = 0;
};

}  // namespace requant
