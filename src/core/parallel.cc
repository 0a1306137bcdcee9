#include "requant/plugin/parallel.h"

#include <omp.h>

#include <algorithm>
#include <exception>
#include <limits>
#include <mutex>
#include <utility>

#include "core/team_limit.h"
#include "core/threads.h"

namespace requant {
namespace {

/// 0 outside any ThreadScope.
thread_local int scoped_workers = 0;
thread_local int team_limit = std::numeric_limits<int>::max();

}  // namespace

ThreadScope::ThreadScope(int threads)
    : outer_workers_(scoped_workers), outer_openmp_threads_(omp_get_max_threads()) {
  scoped_workers = threads;
  omp_set_num_threads(threads);
}

ThreadScope::~ThreadScope() {
  scoped_workers = outer_workers_;
  omp_set_num_threads(outer_openmp_threads_);
}

TeamLimit::TeamLimit(int workers) : outer_limit_(std::exchange(team_limit, workers)) {}

TeamLimit::~TeamLimit() { team_limit = outer_limit_; }

int WorkerCount() {
  if (scoped_workers > 0) return scoped_workers;
  static const int default_workers = ResolveThreadCount(0);
  return default_workers;
}

void detail::ParallelFor(int64_t count, int64_t grain, RangeBody call, const void* body) {
  if (count <= 0) return;
  const int64_t wanted = count / std::max<int64_t>(grain, 1);
  const int team = std::min(WorkerCount(), team_limit);
  if (wanted <= 1 || team == 1 || omp_in_parallel() != 0) {
    call(body, 0, count, 0);
    return;
  }
  std::exception_ptr failure;
  std::mutex failure_mutex;
  // The team keeps its size even for little work, since libgomp rebuilds one whose size changes.
#pragma omp parallel num_threads(team)
  {
    const int worker = omp_get_thread_num();
    const int64_t pieces = std::min<int64_t>(wanted, omp_get_num_threads());
    try {
      if (worker < pieces) {
        call(body, count * worker / pieces, count * (worker + 1) / pieces, worker);
      }
    } catch (...) {
      const std::lock_guard lock(failure_mutex);
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace requant
