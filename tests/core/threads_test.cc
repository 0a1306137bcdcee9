#include "core/threads.h"

#include <sched.h>

#include <cstdlib>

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

TEST(ThreadCount, FollowsTheTightestQuotaOfEitherVersionOfControlGroups) {
  const TempFolder root;
  root.Write("outer/cpu.max", "250000 100000\n");
  root.Write("outer/inner/cpu.max", "max 100000\n");
  EXPECT_EQ(CpuQuota(root.path(), root.Write("v2", "0::/outer/inner\n")), 3);
  EXPECT_EQ(CpuQuota(root.path(), root.Write("free", "0::/\n")), std::nullopt);
  root.Write("cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  root.Write("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(CpuQuota(root.path(), root.Write("v1", "5:memory:/x\n4:cpu,cpuacct:/docker/x\n")), 1);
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
  sched_setaffinity(0, sizeof(before), &before);
}

}  // namespace
}  // namespace requant::test
