#include "core/fork.h"

#include <pthread.h>

#include <atomic>
#include <new>
#include <shared_mutex>

namespace requant {
namespace {

/// Shared by all who hold or await a ForkSafeMutex, and held alone across a fork.
std::shared_mutex gate;
std::atomic<int> depth = 0;

void BeforeFork() { gate.lock(); }

void InParent() { gate.unlock(); }

void InChild() {
  new (&gate) std::shared_mutex;  // It knows its holder by an id that the fork has changed.
  ++depth;
}

[[maybe_unused]] const int kForkHandlers = pthread_atfork(BeforeFork, InParent, InChild);

}  // namespace

void ForkSafeMutex::lock() {
  gate.lock_shared();
  mutex_.lock();
}

void ForkSafeMutex::unlock() {
  mutex_.unlock();
  gate.unlock_shared();
}

int ForkDepth() { return depth; }

}  // namespace requant
