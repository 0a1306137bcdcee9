#include <omp.h>
#include <sched.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>

#include "core/memory.h"
#include "core/threads.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxThreads = 1024;

/// Version 2 has both numbers in one file, and version 1 has a file for each.
std::optional<int> QuotaOf(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>(CeilDiv(quota, period), kMaxThreads));
}

int AffinityCount() {
  // OMP_PROC_BIND pins this thread to one CPU, and only OpenMP remembers the others.
  if (omp_get_proc_bind() != omp_proc_bind_false) return omp_get_num_procs();
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) return CPU_COUNT(&mask);
  return static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
}

/// The first number of OMP_NUM_THREADS. OpenMP's own count will not do: other libraries set it.
int OpenMpThreads() {
  const char* text = std::getenv("OMP_NUM_THREADS");
  const int64_t count = text == nullptr ? 0 : std::strtoll(text, nullptr, 10);
  return count < 1 || count > kMaxThreads ? kMaxThreads : static_cast<int>(count);
}

int DefaultThreadCount() {
  const char* variable = std::getenv("REQUANT_THREADS");
  if (variable == nullptr || *variable == '\0') {
    static const int quota = CpuQuota().value_or(kMaxThreads);
    return std::min({AffinityCount(), quota, OpenMpThreads()});
  }
  const std::string text = variable;
  int count = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1 || count > kMaxThreads) {
    Fail(ErrorKind::kInvalidOption,
         "REQUANT_THREADS is '{}'. Set it to a number from 1 to {}, or unset it", text,
         kMaxThreads);
  }
  return count;
}

}  // namespace

std::optional<int> CpuQuota(const fs::path& root, const fs::path& membership) {
  std::optional<int> least;
  std::ifstream lines(membership);
  // Each line is "id:controllers:path". The quota of every enclosing group applies.
  for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                          std::getline(lines, controllers, ':') &&
                                          std::getline(lines, path);) {
    // A joint mount may name its controllers in another order, but has a link for each.
    const bool has_cpu = ("," + controllers + ",").find(",cpu,") != std::string::npos;
    for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
      std::optional<int> quota = QuotaOf(root / controllers / group);
      if (!quota && has_cpu) quota = QuotaOf(root / "cpu" / group);
      if (quota) least = std::min(*quota, least.value_or(*quota));
      if (group.empty()) break;
    }
  }
  return least;
}

int ResolveThreadCount(int requested) {
  if (requested < 0 || requested > kMaxThreads) {
    Fail(ErrorKind::kInvalidOption, "cannot use {} threads. Ask for 1 to {}, or 0 for the default",
         requested, kMaxThreads);
  }
  return requested > 0 ? requested : DefaultThreadCount();
}

}  // namespace requant
