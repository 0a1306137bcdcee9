#include "runtime/executor.h"

#include <algorithm>
#include <utility>

#include "core/memory.h"
#include "core/strided.h"
#include "core/team_limit.h"
#include "core/threads.h"
#include "graph/inference/inference.h"
#include "graph/node_error.h"
#include "graph/subgraphs.h"
#include "requant/interrupt.h"
#include "requant/plugin/format.h"
#include "runtime/binder.h"
#include "runtime/feed.h"
#include "runtime/plan_cache.h"
#include "runtime/result_memory.h"

namespace requant {
namespace {

/// A session keeps so many plans, and so many of those that follow a pause. It keeps more of either
/// while they fit the bytes, since it is small models whose binding costs most beside a run.
constexpr size_t kLeastPlans = 16;
constexpr size_t kLeastSequels = 64;
constexpr size_t kPlanBytes = size_t{8} << 20;

Program Prepare(Graph graph, int threads) {
  const ThreadScope scope(threads);
  return Program(std::move(graph));
}

std::vector<Tensor> Described(const std::vector<Tensor>& tensors, const std::vector<DType>* types) {
  std::vector<Tensor> described;
  described.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    const DType dtype = types != nullptr ? (*types)[described.size()] : tensor.dtype();
    described.push_back(Tensor::View(nullptr, dtype, tensor.shape(), tensor.layout()));
  }
  return described;
}

bool HaveSameType(const Tensor& a, const Tensor& b) { return a.dtype() == b.dtype(); }

/// Goes by the elements too, if `key` has them.
bool MatchesKey(const Tensor& key, const Tensor& tensor) {
  return key.has_data() ? AreSame(key, tensor) : AreAlike(key, tensor);
}

}  // namespace

struct Executor::BoundPlan {
  BoundPlan(Binder& binder, const std::vector<Tensor>& inputs, std::vector<DType> input_types)
      : given(Described(inputs, nullptr)),
        types(std::move(input_types)),
        plan(binder, Progress::AtStart(binder.program(), Described(inputs, &types))) {
    RequireDeclaredRanks(binder.program(), inputs);  // Last: a layer's own complaint says more.
  }

  std::vector<Tensor> given;
  std::vector<DType> types;
  Plan plan;
};

/// The plan that follows a pause, as PlanAfter was asked for it.
struct Executor::Sequel {
  std::weak_ptr<const Plan> paused;
  std::optional<int> subgraph;
  std::vector<Tensor> given;
  std::shared_ptr<const Plan> plan;
};

struct Executor::Plans {
  explicit Plans(const Program& program) : binder(program) {}

  Binder binder;
  PlanCache<std::shared_ptr<const BoundPlan>> first{kLeastPlans, kPlanBytes};
  PlanCache<Sequel> sequels{kLeastSequels, kPlanBytes};
};

/// The memory of one run. Its vectors keep their room, so that a warm run does not allocate.
struct Executor::Workspace {
  void Reserve(size_t bytes) {
    if (arena && bytes <= arena_bytes) return;
    // Fresh pages are slow, so a sequence that grows must not get a new arena for each element.
    constexpr size_t kMostSpareBytes = size_t{16} << 20;
    bytes = std::max(bytes, arena_bytes + std::min(arena_bytes / 2, kMostSpareBytes));
    arena.reset();
    arena = AllocateOnHugePages(bytes);
    arena_bytes = bytes;
  }

  Tensor Resolve(const Plan& plan, const Tensor& tensor, InputPlace place) const {
    void* data = tensor.raw();
    if (place.input >= 0) data = inputs[place.input].raw();
    if (place.buffer >= 0) {
      const int output = plan.buffer_outputs[place.buffer];
      data = output >= 0 ? results[output].get() : arena.get() + plan.buffer_offsets[place.buffer];
    }
    return Tensor::View(data, tensor.dtype(), tensor.shape(), tensor.layout());
  }

  /// A copy with memory of its own.
  Tensor Take(const Plan& plan, const Slot& slot, Layout layout) const {
    Tensor copy(slot.tensor.dtype(), slot.tensor.shape(), layout);
    Copy(Resolve(plan, slot.tensor, {slot.input, slot.buffer}), copy);
    return copy;
  }

  /// The memory of an output's own, if the plan wrote it there.
  std::optional<Tensor> OwnResult(const Plan& plan, int output) const {
    const Slot& slot = plan.outputs[output];
    if (slot.buffer < 0 || plan.buffer_outputs[slot.buffer] != output) return std::nullopt;
    return Tensor::View(results[output].get(), slot.tensor.dtype(), slot.tensor.shape(),
                        Layout::kRowMajor, results[output]);
  }

  /// A tensor that outlasts the plan. It may be shared, so nothing may write to it.
  Tensor Keep(const Plan& plan, const Slot& slot) const {
    if (slot.buffer >= 0) {
      const int output = plan.buffer_outputs[slot.buffer];
      return output >= 0 ? OwnResult(plan, output).value() : Take(plan, slot, slot.tensor.layout());
    }
    return slot.input >= 0 ? inputs[slot.input] : slot.tensor;
  }

  void Run(const Plan& plan, const Graph& graph, Observer* observer) {
    Reserve(plan.arena_bytes);
    results.assign(plan.outputs.size(), nullptr);
    for (int output = 0; output < static_cast<int>(results.size()); ++output) {
      const Slot& slot = plan.outputs[output];
      if (slot.buffer >= 0 && plan.buffer_outputs[slot.buffer] == output)
        results[output] = result_memory->Take(slot.tensor.bytes());
    }
    for (const PlannedStep& step : plan.steps) {
      const Node& node = graph.nodes[step.node];
      Run(plan, step, node);
      if (observer != nullptr) observer->OnStep(step, {node, in, out});
    }
  }

  void Run(const Plan& plan, const PlannedStep& step, const Node& node) {
    in.clear();
    out.clear();
    const Binding& binding = *step.binding;
    for (int index = 0; index < step.inputs; ++index) {
      in.push_back(Resolve(plan, binding.in[index], plan.places[step.first_place + index]));
    }
    for (int index = 0; index < step.outputs; ++index) {
      out.push_back(Resolve(plan, binding.out[index], {-1, step.first_buffer + index}));
    }
    std::byte* const scratch = arena.get() + plan.buffer_offsets[step.scratch_buffer()];
    AtNode(node, [&] { binding.step.run({node, in, out, scratch}); });
  }

  std::shared_ptr<std::byte> arena;
  size_t arena_bytes = 0;
  std::shared_ptr<ResultMemory> result_memory = std::make_shared<ResultMemory>();
  /// For each output of the latest plan, its own memory or null.
  std::vector<std::shared_ptr<void>> results;
  /// The model's, and then what lasts from one plan to the next. All plans share the arena.
  std::vector<Tensor> inputs;
  std::vector<Tensor> in;
  std::vector<Tensor> out;
};

/// What one run has of the executor: a workspace, and a share of the threads.
class Executor::Turn {
 public:
  explicit Turn(const Executor& executor) : executor_(executor) {
    const std::lock_guard lock(executor.workspaces_mutex_);
    auto& idle = executor.idle_workspaces_;
    if (idle.empty()) idle.push_back(std::make_unique<Workspace>());
    workspace = std::move(idle.back());
    idle.pop_back();
    if (std::exchange(executor.fork_depth_, ForkDepth()) != ForkDepth()) executor.runs_ = 0;
    threads = std::max(1, executor.threads_ / ++executor.runs_);
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  ~Turn() {
    workspace->inputs.clear();
    workspace->results.clear();
    const std::lock_guard lock(executor_.workspaces_mutex_);
    executor_.idle_workspaces_.push_back(std::move(workspace));
    --executor_.runs_;
  }

  std::unique_ptr<Workspace> workspace;
  int threads;

 private:
  const Executor& executor_;
};

/// Serves the node at which a plan has paused.
class Executor::Runner final : public SubgraphRunner {
 public:
  Runner(const Executor& executor, const std::shared_ptr<const Plan>& paused,
         const Progress& progress, Workspace& workspace, Observer* observer)
      : executor_(executor),
        paused_(paused),
        progress_(progress),
        workspace_(workspace),
        observer_(observer) {}

  const Graph& graph() const override { return executor_.program_.graph; }

  Tensor Read(Edge edge) const override {
    return workspace_.Keep(*paused_, progress_.SlotOf(graph(), edge));
  }

  std::vector<Tensor> Run(int subgraph, const std::vector<Tensor>& arguments) override {
    std::vector<Tensor>& inputs = workspace_.inputs;
    inputs.insert(inputs.end(), arguments.begin(), arguments.end());
    const std::shared_ptr<const Plan> last = executor_.RunToEnd(
        executor_.PlanAfter(paused_, subgraph, arguments), workspace_, observer_);
    std::vector<Tensor> results;
    results.reserve(last->outputs.size());
    for (const Slot& slot : last->outputs) results.push_back(workspace_.Keep(*last, slot));
    inputs.resize(progress_.input_count);
    return results;
  }

  std::vector<TensorFacts> Describe(int subgraph) const override {
    return InferResults(graph(), progress_.tasks.back().node, subgraph,
                        [&](Edge edge) { return Read(edge); });
  }

 private:
  const Executor& executor_;
  const std::shared_ptr<const Plan>& paused_;
  const Progress& progress_;
  Workspace& workspace_;
  Observer* observer_;
};

Executor::Executor(Graph graph, int threads)
    : threads_(threads),
      program_(Prepare(std::move(graph), threads)),
      plans_(std::make_unique<Plans>(program_)) {}

Executor::~Executor() = default;

std::shared_ptr<const Executor::BoundPlan> Executor::PlanFor(
    const std::vector<Tensor>& inputs) const {
  uint64_t hash = 0;
  for (const Tensor& input : inputs) hash = MixHash(hash, HashOfForm(input));
  const auto is_for = [&](const std::shared_ptr<const BoundPlan>& plan, const auto& agree) {
    return std::equal(inputs.begin(), inputs.end(), plan->given.begin(), agree);
  };
  const std::lock_guard lock(plans_mutex_);
  auto& cache = plans_->first;
  const auto* found = cache.Find(hash, [&](const auto& plan) { return is_for(plan, AreAlike); });
  if (found != nullptr) return *found;
  try {
    const auto* latest = cache.latest();
    const bool keeps_types = latest != nullptr && is_for(*latest, HaveSameType);
    const auto bound = std::make_shared<const BoundPlan>(
        plans_->binder, inputs, keeps_types ? (*latest)->types : InputTypes(program_, inputs));
    return cache.Add(hash, bound, bound->plan.footprint + inputs.size() * sizeof(Tensor));
  } catch (const Error& error) {
    // A wrong size may only show many layers later.
    Fail(error.kind(), "{} (the model was given {}){}", error.what(),
         DescribeInputs(program_, inputs), LayoutHint(program_, inputs));
  }
}

std::shared_ptr<const Plan> Executor::PlanAfter(const std::shared_ptr<const Plan>& paused,
                                                std::optional<int> subgraph,
                                                const std::vector<Tensor>& given) const {
  const Progress& pause = paused->pause.value();
  uint64_t hash = MixHash(reinterpret_cast<uintptr_t>(paused.get()), subgraph.value_or(-1));
  for (const Tensor& tensor : given) {
    hash = MixHash(hash, pause.awaited ? HashOfValue(tensor) : HashOfForm(tensor));
  }
  const std::lock_guard lock(plans_mutex_);
  const Sequel* found = plans_->sequels.Find(hash, [&](const Sequel& sequel) {
    return sequel.paused.lock() == paused && sequel.subgraph == subgraph &&
           std::equal(sequel.given.begin(), sequel.given.end(), given.begin(), MatchesKey);
  });
  if (found != nullptr) return found->plan;
  Progress next = subgraph        ? pause.InSubgraph(program_.graph, *subgraph, given)
                  : pause.awaited ? pause.WithAwaited(given[0])
                                  : pause.WithOutputs(given);
  auto plan = std::make_shared<const Plan>(plans_->binder, std::move(next));
  plans_->sequels.Add(hash,
                      {paused, subgraph, pause.awaited ? given : Described(given, nullptr), plan},
                      plan->footprint);
  return plan;
}

std::shared_ptr<const Plan> Executor::RunToEnd(std::shared_ptr<const Plan> plan,
                                               Workspace& workspace, Observer* observer) const {
  std::vector<Tensor>& inputs = workspace.inputs;
  while (true) {
    workspace.Run(*plan, program_.graph, observer);
    const std::optional<Progress>& pause = plan->pause;
    if (!pause) return plan;
    const size_t kept = plan->outputs.size() - (pause->awaited ? 1 : 0);
    for (size_t index = 0; index < kept; ++index) {
      inputs.push_back(workspace.Keep(*plan, plan->outputs[index]));
    }
    std::vector<Tensor> given;
    if (pause->awaited) {
      given.push_back(workspace.Take(*plan, plan->outputs.back(), Layout::kRowMajor));
    } else {
      const Node& node = program_.graph.nodes[pause->tasks.back().node];
      Runner runner(*this, plan, *pause, workspace, observer);
      given = AtNode(node, [&] { return ControlFlowOf(node).run(node, runner); });
      inputs.insert(inputs.end(), given.begin(), given.end());
    }
    plan = PlanAfter(plan, std::nullopt, given);
  }
}

std::vector<NamedTensor> Executor::Run(const Feed& feed, Observer* observer) const {
  InterruptScope::Check();
  const ThreadScope scope(threads_);
  const Turn turn(*this);
  const TeamLimit limit(turn.threads);
  const Graph& graph = program_.graph;
  Workspace* const workspace = turn.workspace.get();
  std::vector<Tensor>& inputs = workspace->inputs;
  OrderFeed(program_, feed, inputs);
  const std::shared_ptr<const BoundPlan> bound = PlanFor(inputs);
  for (size_t index = 0; index < inputs.size(); ++index) {
    inputs[index] =
        ConvertInput(graph.nodes[program_.inputs[index]], inputs[index], bound->types[index]);
  }

  if (observer != nullptr) observer->OnStart(inputs);
  const std::shared_ptr<const Plan> plan = RunToEnd({bound, &bound->plan}, *workspace, observer);

  std::vector<NamedTensor> outputs;
  outputs.reserve(plan->outputs.size());
  size_t own_bytes = 0;
  for (const Slot& slot : plan->outputs) {
    const auto index = static_cast<int>(outputs.size());
    const std::optional<Tensor> own = workspace->OwnResult(*plan, index);
    if (own) own_bytes += own->bytes();
    outputs.push_back(
        {graph.outputs[index].name, own ? *own : workspace->Take(*plan, slot, Layout::kRowMajor)});
  }
  workspace->result_memory->KeepEnoughFor(own_bytes);
  return outputs;
}

}  // namespace requant
