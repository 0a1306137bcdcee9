#pragma once

// Threads. Like all of plugin/, this header is tied to one version of requant.

#include <cstdint>

namespace requant {
namespace detail {

using RangeBody = void (*)(const void* body, int64_t begin, int64_t end, int worker);
void ParallelFor(int64_t count, int64_t grain, RangeBody call, const void* body);

}  // namespace detail

/// How many workers ParallelFor may use when it is called from this thread.
int WorkerCount();

/// Splits [0, count) into at most one piece a worker, each of about `grain` items or more, and
/// calls `body(begin, end, worker)` for each. An exception from the body reaches the caller.
template <class Body>
void ParallelFor(int64_t count, int64_t grain, const Body& body) {
  const auto call = [](const void* erased, int64_t begin, int64_t end, int worker) {
    (*static_cast<const Body*>(erased))(begin, end, worker);
  };
  detail::ParallelFor(count, grain, call, &body);
}

/// The grain at which a thread pays for itself, for items that each touch so many elements.
constexpr int64_t GrainFor(int64_t elements_per_item) {
  constexpr int64_t kElementsPerThread = 16384;
  return kElementsPerThread / (elements_per_item > 0 ? elements_per_item : 1) + 1;
}

}  // namespace requant
