#pragma once

// A forked child has only the thread that forked. What the others held or did is lost to it.

#include <mutex>

namespace requant {

/// A mutex that is never held across a fork: the fork waits until it is free.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex mutex_;
};

/// How many forks lie between this process and the one that loaded the library.
int ForkDepth();

}  // namespace requant
