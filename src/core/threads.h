#pragma once

#include <filesystem>
#include <optional>

namespace requant {

/// The count to use when a caller asks for `requested`, where 0 means the default.
int ResolveThreadCount(int requested);

/// The CPUs that the control groups under `root` grant a process, rounded up, if they set a quota.
/// `membership` is the file that lists the process's groups.
std::optional<int> CpuQuota(const std::filesystem::path& root = "/sys/fs/cgroup",
                            const std::filesystem::path& membership = "/proc/self/cgroup");

/// While it lives, ParallelFor uses this many threads when called from this thread.
class ThreadScope {
 public:
  explicit ThreadScope(int threads);
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;
  ~ThreadScope();

 private:
  int outer_workers_;
};

/// While it lives, a library that uses OpenMP by itself stays on the calling thread.
class OneOpenMpThread {
 public:
  OneOpenMpThread();
  OneOpenMpThread(const OneOpenMpThread&) = delete;
  OneOpenMpThread& operator=(const OneOpenMpThread&) = delete;
  ~OneOpenMpThread();

 private:
  int outer_threads_;
};

}  // namespace requant
