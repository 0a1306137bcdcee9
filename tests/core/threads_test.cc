#include "core/threads.h"

#include <sched.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "requant/plugin/format.h"
#include "requant/plugin/parallel.h"
#include "support/errors.h"
#include "support/temp_folder.h"

namespace requant::test {
namespace {

TEST(ParallelFor, VisitsEachItemOnceOnTheScopesThreads) {
  const ThreadScope scope(3);
  std::vector<int> workers(10, -1);
  ParallelFor(10, 1, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t i = begin; i < end; ++i) workers[i] += worker + 1;
  });
  EXPECT_THAT(workers, testing::ElementsAre(0, 0, 0, 1, 1, 1, 2, 2, 2, 2));
}

TEST(ParallelFor, AWorkersErrorReachesTheCaller) {
  const ThreadScope scope(2);
  const auto second_fails = [](int64_t begin, int64_t, int) {
    if (begin == 1) Fail("from a worker");
  };
  EXPECT_EQ(ErrorOf([&] { ParallelFor(2, 1, second_fails); }), "from a worker");
}

TEST(ParallelFor, ALoopWithinALoopStaysOnItsThread) {
  const ThreadScope scope(4);
  std::atomic<int> whole_loops = 0;
  ParallelFor(4, 1, [&](int64_t, int64_t, int) {
    EXPECT_EQ(WorkerCount(), 4);
    ParallelFor(9, 1, [&](int64_t begin, int64_t end, int) { whole_loops += end - begin == 9; });
  });
  EXPECT_EQ(whole_loops, 4);
}

TEST(ParallelFor, PiecesRunAtTheSameTime) {
  const ThreadScope scope(3);
  for (int round = 0; round < 2; ++round) {
    std::atomic<int> absent = 3;
    // It would never end if one thread had to run two of them.
    ParallelFor(3, 1, [&](int64_t, int64_t, int) {
      for (--absent; absent > 0;) std::this_thread::yield();
    });
    EXPECT_EQ(absent, 0);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));  // The team falls asleep.
  }
}

TEST(ParallelFor, EachPieceRunsOnceWhoeverGetsToIt) {
  std::vector<int> visits(6);
  for (int round = 0; round < 6000; ++round) {
    const ThreadScope scope(1 + round % 6);
    ParallelFor(6, 1, [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) ++visits[i];
    });
  }
  EXPECT_THAT(visits, testing::Each(6000));
}

TEST(ThreadCount, FollowsTheTightestQuotaOfEitherVersionOfControlGroups) {
  const TempFolder root;
  root.Write("outer/cpu.max", "250000 100000\n");
  root.Write("outer/inner/cpu.max", "max 100000\n");
  EXPECT_EQ(CpuQuota(root.path(), root.Write("v2", "0::/outer/inner\n")), 3);
  EXPECT_EQ(CpuQuota(root.path(), root.Write("free", "0::/\n")), std::nullopt);
  root.Write("cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  root.Write("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(CpuQuota(root.path(), root.Write("v1", "5:memory:/x\n4:cpu,cpuacct:/docker/x\n")), 1);
  std::filesystem::create_directory_symlink("cpu,cpuacct", root / "cpu");
  EXPECT_EQ(CpuQuota(root.path(), root.Write("turned", "4:cpuacct,cpu:/docker/x\n")), 1);
  EXPECT_EQ(CpuQuota(root.path(), root.Write("other", "4:cpuset:/docker/x\n")), std::nullopt);
}

TEST(ThreadCount, FollowsTheAffinityMaskUnlessOverridden) {
  cpu_set_t before;
  ASSERT_EQ(sched_getaffinity(0, sizeof(before), &before), 0);
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
  setenv("REQUANT_THREADS", "5", 1);
  EXPECT_EQ(ResolveThreadCount(0), 5);
  EXPECT_EQ(ResolveThreadCount(3), 3);
  setenv("REQUANT_THREADS", "many", 1);
  EXPECT_THAT(ErrorOf([] { ResolveThreadCount(0); }), Mentions("REQUANT_THREADS", "many"));
  unsetenv("REQUANT_THREADS");
  EXPECT_EQ(ResolveThreadCount(0), 1);
  setenv("OMP_NUM_THREADS", "64", 1);
  EXPECT_EQ(ResolveThreadCount(0), 1);
  sched_setaffinity(0, sizeof(before), &before);
  setenv("OMP_NUM_THREADS", "1,4", 1);
  EXPECT_EQ(ResolveThreadCount(0), 1);
  EXPECT_EQ(ResolveThreadCount(3), 3);
  unsetenv("OMP_NUM_THREADS");
}

}  // namespace
}  // namespace requant::test
