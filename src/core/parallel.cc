#include "requant/plugin/parallel.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <limits>
#include <utility>

#include "core/team.h"
#include "core/team_limit.h"
#include "core/threads.h"

namespace requant {
namespace {

/// 0 outside any ThreadScope.
thread_local int scoped_workers = 0;
thread_local int team_limit = std::numeric_limits<int>::max();

class Loop final : public Team::Job {
 public:
  Loop(int64_t count, int pieces, detail::RangeBody call, const void* body)
      : count_(count), pieces_(pieces), workers_(WorkerCount()), call_(call), body_(body) {}

  void Run(int piece) noexcept override {
    // A loop within this one is cut up as it would be for the caller, but stays on its thread.
    const ThreadScope scope(workers_);
    const TeamLimit alone(1);
    try {
      call_(body_, count_ * piece / pieces_, count_ * (piece + 1) / pieces_, piece);
    } catch (...) {
      if (!has_failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  void RethrowFailure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  int64_t count_;
  int pieces_;
  int workers_;
  detail::RangeBody call_;
  const void* body_;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
};

}  // namespace

ThreadScope::ThreadScope(int threads) : outer_workers_(std::exchange(scoped_workers, threads)) {}

ThreadScope::~ThreadScope() { scoped_workers = outer_workers_; }

#ifdef __clang__
// oneDNN asks for libgomp's versions of these, which Clang's libomp has too. Asking for the same
// ones reaches the runtime that oneDNN got, whichever of the two a program loads first.
__asm__(".symver omp_get_max_threads,omp_get_max_threads@OMP_1.0");
__asm__(".symver omp_set_num_threads,omp_set_num_threads@OMP_1.0");
#endif

OneOpenMpThread::OneOpenMpThread() : outer_threads_(omp_get_max_threads()) {
  omp_set_num_threads(1);
}

OneOpenMpThread::~OneOpenMpThread() { omp_set_num_threads(outer_threads_); }

TeamLimit::TeamLimit(int workers)
    : outer_limit_(std::exchange(team_limit, std::min(team_limit, workers))) {}

TeamLimit::~TeamLimit() { team_limit = outer_limit_; }

int WorkerCount() {
  if (scoped_workers > 0) return scoped_workers;
  static const int default_workers = ResolveThreadCount(0);
  return default_workers;
}

void detail::ParallelFor(int64_t count, int64_t grain, RangeBody call, const void* body) {
  if (count <= 0) return;
  const int64_t wanted = count / std::max<int64_t>(grain, 1);
  const int threads = std::min(WorkerCount(), team_limit);
  // Within a program's own parallel region, its threads already have the cores.
  if (wanted <= 1 || threads == 1 || omp_in_parallel() != 0) return call(body, 0, count, 0);
  const auto pieces = static_cast<int>(std::min<int64_t>(wanted, threads));
  Loop loop(count, pieces, call, body);
  Team::OfThisThread(threads).Run(loop, pieces);
  loop.RethrowFailure();
}

}  // namespace requant
