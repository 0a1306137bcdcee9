#include "requant/session.h"

#include <chrono>
#include <map>
#include <utility>

#include "core/threads.h"
#include "kernel/isa.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op.h"
#include "runtime/executor.h"

namespace requant {
namespace {

class Stopwatch final : public Executor::Observer {
 public:
  void OnStart(const std::vector<Tensor>& /*inputs*/) override { start_ = Clock::now(); }

  void OnStep(const PlannedStep& step, const OpCall& call) override {
    const std::chrono::duration<double, std::milli> time = Clock::now() - start_;
    const Node& node = call.node;
    // The iterations of a loop add up.
    const size_t place =
        step.changes_layout && !node.holder
            ? steps.size()
            : places_.try_emplace({step.node, step.changes_layout}, steps.size()).first->second;
    if (place == steps.size()) {
      steps.push_back({node.name, step.changes_layout ? "(change of layout)" : node.op->name,
                       step.binding->step.kernel, 0, 0});
    }
    steps[place].multiply_adds += step.binding->step.multiply_adds;
    steps[place].milliseconds += time.count();
    start_ = Clock::now();
  }

  std::vector<StepProfile> steps;

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_;
  std::map<std::pair<int, bool>, size_t> places_;
};

}  // namespace

class Session::Impl : public Executor {
  using Executor::Executor;
};

Session::Session(Model model, const SessionOptions& options) {
  kernel::ActiveIsa();  // Throws for a bad REQUANT_ISA, before a node can be blamed for it.
  const int threads = ResolveThreadCount(options.threads);
  const ThreadScope scope(threads);
  // The temporary drops the model's hold on the weights before they are packed.
  Graph compiled = Compile(Model(std::move(model)).graph(), options.fuse);
  impl_ = std::make_unique<Impl>(std::move(compiled), threads);
}

Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

std::vector<NamedTensor> Session::Run(const Feed& inputs) const {
  return WithErrorKind(ErrorKind::kInvalidInput, [&] { return impl_->Run(inputs); });
}

std::vector<StepProfile> Session::Profile(const Feed& inputs) const {
  Stopwatch stopwatch;
  WithErrorKind(ErrorKind::kInvalidInput, [&] { impl_->Run(inputs, &stopwatch); });
  return std::move(stopwatch.steps);
}

int Session::threads() const { return impl_->threads(); }

std::string InstructionSet() { return kernel::ToString(kernel::ActiveIsa()); }

}  // namespace requant
