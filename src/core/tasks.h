#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "core/memory.h"
#include "requant/plugin/parallel.h"

namespace requant {

/// Runs the tasks [0, count). Each worker starts on an equal run of them, in order, and then helps
/// with the others' runs: cores that are shared with other work do not go at one speed.
/// `make_runner(worker)` gives the function that this worker calls with each of its tasks.
template <class MakeRunner>
void ShareTasks(int64_t count, int64_t grain, const MakeRunner& make_runner) {
  struct alignas(kAlignment) Run {
    std::atomic<int64_t> next;
    int64_t end;
  };
  constexpr int64_t kMostRuns = 256;
  std::array<Run, kMostRuns> runs;
  const int64_t used =
      std::clamp<int64_t>(count / grain, 1, std::min<int64_t>(WorkerCount(), kMostRuns));
  for (int64_t index = 0; index < used; ++index) {
    runs[index].next.store(count * index / used, std::memory_order_relaxed);
    runs[index].end = count * (index + 1) / used;
  }
  ParallelFor(used, 1, [&](int64_t own, int64_t, int worker) {
    auto run_task = make_runner(worker);
    for (int64_t turn = 0; turn < used; ++turn) {
      Run& run = runs[(own + turn) % used];
      for (int64_t task = run.next++; task < run.end; task = run.next++) run_task(task);
    }
  });
}

}  // namespace requant
