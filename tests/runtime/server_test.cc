// What a long-lived process with many threads needs of a session.

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <functional>
#include <thread>

#include "core/threads.h"
#include "requant/plugin/format.h"
#include "requant/plugin/parallel.h"
#include "runtime/executor.h"
#include "support/heap.h"
#include "support/network.h"

namespace requant::test {
namespace {

constexpr int kCallers = 8;

/// Calls `work(k)` on thread k of eight, all starting together.
void Together(const std::function<void(int)>& work) {
  std::atomic<int> waiting = kCallers;
  std::vector<std::thread> threads;
  threads.reserve(kCallers);
  for (int k = 0; k < kCallers; ++k) {
    threads.emplace_back([&, k] {
      for (--waiting; waiting > 0;) std::this_thread::yield();
      work(k);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

Tensor Answer(const Session& session, const Tensor& data) {
  return session.Run({{"data", data}})[0].tensor;
}

/// The first elements, in another shape.
Tensor Part(const Tensor& whole, const Shape& shape) {
  return Tensor::View(whole.raw(), whole.dtype(), shape);
}

Model Int8(const Model& model, const Tensor& data) {
  Model int8 = QuantizeOn(model, {data}, With(CalibrationMethod::kNaive)).model;
  EXPECT_THAT(OpsOf(int8.graph()), testing::Contains(testing::HasSubstr("quantized_")));
  return int8;
}

Model Product(const Tensor& weight) {
  Network net;
  return net.Done({net.Dense(net.data, weight)});
}

Model Convolution(int64_t channels) {
  Network net;
  return net.Done({net.Conv(net.data, channels, channels, 3)});
}

/// Has a layer for each kind of kernel.
Model Classifier() {
  Network net;
  const Edge stem = net.Relu(net.Conv(net.data, 3, 32, 3));
  Edge x = net.Relu(net.Conv(stem, 32, 32, 3, {{"num_group", "32"}}));
  x = net.Op("elemwise_add", {net.Conv(net.Relu(net.Conv(x, 32, 32, 3)), 32, 32), stem});
  x = net.Op("Pooling", {x}, {{"global_pool", "True"}, {"pool_type", "avg"}});
  x = net.Dense(net.Op("Flatten", {x}), net.random.Normal({5, 32}));
  return net.Done({net.Op("softmax", {x})});
}

/// Whether a forked child finds `work` true, and ends by itself.
bool HoldsInAChild(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(600);
    _exit(work() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

int64_t ThreadsInProcess() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

size_t ResidentBytes() {
  size_t mapped = 0;
  size_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

TEST(ManyThreads, EachGetsItsOwnAnswerFromANewSession) {
  const Model model = Int8(Product(Floats({2}, Shape{1, 1})), Floats({0, 8}, Shape{2, 1}));
  const Session session(model);
  Together([&](int k) {
    const Tensor data = Floats({k + 1.0}, Shape{1, 1});
    const Tensor first = Answer(session, data);
    for (int run = 1; run < 1000; ++run) ASSERT_TRUE(SameBits(Answer(session, data), first));
    EXPECT_NEAR(Values(first)[0], 2 * (k + 1), 0.05);
    EXPECT_TRUE(SameBits(first, RunOn(model, data, {1})));
  });
}

TEST(ManyThreads, GetTheResultsOfOneWhilePlansComeAndGo) {
  Random random(1);
  const Tensor samples = random.Normal({2, 3, 12, 12});
  const Model classifier = Classifier();
  const Model by_rows = QuantizeOn(classifier, {samples}, With(CalibrationMethod::kNone)).model;
  for (const Model& model : {classifier, Int8(classifier, samples), by_rows}) {
    std::vector<std::pair<Tensor, Tensor>> cases;
    const Session alone(model, {2});
    for (int64_t width = 2; width < 22; ++width) {
      const Tensor data = random.Normal({1, 3, 12, width});
      cases.emplace_back(data, Answer(alone, data));
    }
    const Session shared(model, {2});
    Together([&](int k) {
      for (size_t run = 0; run < cases.size(); ++run) {
        const auto& [data, expected] = cases[(run + 3 * k) % cases.size()];
        ASSERT_TRUE(SameBits(Answer(shared, data), expected));
      }
    });
  }
}

TEST(ManyThreads, ShareOneCopyOfTheWeights) {
  SKIP_IF_THE_HEAP_IS_HIDDEN();
  constexpr int64_t kWidth = 2048;
  Random random(2);
  const Tensor samples = random.Normal({kCallers, kWidth});
  const Model model = Int8(Product(random.Normal({kWidth, kWidth})), samples);
  const size_t before = HeapBytes();
  const Session session(model);
  Together([&](int k) {
    const Tensor rows = Part(samples, {k + 1, kWidth});
    for (int run = 0; run < 10; ++run) Answer(session, rows);
  });
  EXPECT_LT(HeapBytes() - before, 2 * kWidth * kWidth);
}

/// Does something in the middle of a run.
class Interlude final : public Executor::Observer {
 public:
  explicit Interlude(std::function<void()> action) : action_(std::move(action)) {}
  void OnStart(const std::vector<Tensor>& /*inputs*/) override { action_(); }
  void OnStep(const PlannedStep& /*step*/, const OpCall& /*call*/) override {}

 private:
  std::function<void()> action_;
};

int WorkersAtHand() {
  std::atomic<int> workers = 0;
  ParallelFor(100, 1, [&](int64_t, int64_t, int) { ++workers; });
  return workers;
}

class SixThreads : public testing::Test {
 protected:
  void DuringARun(const std::function<void()>& action) const {
    Interlude interlude(action);
    executor_.Run({{"data", Floats({1}, Shape{1, 1})}}, &interlude);
  }
  /// The workers that a run gets if it starts now.
  int Share() const {
    int workers = 0;
    DuringARun([&] { workers = WorkersAtHand(); });
    return workers;
  }

  const Executor executor_{Product(Floats({2}, Shape{1, 1})).graph(), 6};
};

TEST_F(SixThreads, AreSharedByTheRunsUnderWay) {
  EXPECT_EQ(Share(), 6);
  DuringARun([&] {
    EXPECT_EQ(Share(), 3);
    DuringARun([&] { EXPECT_EQ(Share(), 2); });
  });
  EXPECT_THROW(DuringARun([] { Fail("a failed run gives its share back"); }), Error);
  EXPECT_EQ(Share(), 6);
}

TEST_F(SixThreads, AreOneForARunWithinAParallelLoop) {
  const ThreadScope scope(2);
  ParallelFor(2, 1, [&](int64_t, int64_t, int) { EXPECT_EQ(Share(), 1); });
}

TEST_F(SixThreads, AreAllThereForAForkedChild) {
  DuringARun([&] { EXPECT_TRUE(HoldsInAChild([&] { return Share() == 6; })); });
}

TEST(Fork, AChildRunsOnThreadsAndFreesTheModel) {
  Random random(3);
  const Tensor data = random.Normal({256, 256});
  const Model product = Product(random.Normal({256, 256}));
  for (const Model& model : {product, Int8(product, data)}) {
    std::optional<Session> session(std::in_place, model, SessionOptions{2});
    const Tensor expected = Answer(*session, data);
    EXPECT_TRUE(HoldsInAChild([&] {
      const bool is_right = SameBits(Answer(*session, data), expected);
      session.reset();
      return is_right && ThreadsInProcess() >= 2;
    }));
    EXPECT_TRUE(SameBits(Answer(*session, data), expected));
  }
}

TEST(Fork, AChildWorksThoughAnotherThreadWasBindingAShape) {
  Random random(4);
  const Tensor data = random.Normal({1, 3, 4, 64});
  const Model classifier = Classifier();
  for (const Model& model : {classifier, Int8(classifier, data)}) {
    const Session session(model, {1});
    const Tensor expected = Answer(session, data);
    std::atomic<bool> is_done = false;
    std::thread server([&] {
      for (int64_t run = 0; !is_done; ++run) {
        Answer(session, Part(data, {1, 3, 1, 1 + run % 256}));
      }
    });
    for (int fork = 0; fork < 10 && !testing::Test::HasFailure(); ++fork) {
      EXPECT_TRUE(
          HoldsInAChild([&]() -> bool { return SameBits(Answer(session, data), expected); }));
    }
    is_done = true;
    server.join();
  }
}

TEST(Memory, IsFlatOverAHundredThousandRuns) {
  SKIP_IF_THE_HEAP_IS_HIDDEN();
  const Tensor data = Random(5).Normal({1, 8, 4, 4});
  for (const Model& model : {Convolution(8), Int8(Convolution(8), data)}) {
    const Session session(model, {1});
    for (int run = 0; run < 100; ++run) Answer(session, data);
    const size_t warm = HeapBytes();
    for (int run = 0; run < 100000; ++run) Answer(session, data);
    EXPECT_LT(HeapBytes(), warm + 100000);  // Less than a byte a run.
  }
}

TEST(Memory, IsFlatOverTwoThousandShapes) {
  SKIP_IF_THE_HEAP_IS_HIDDEN();
  const Tensor widest = Random(6).Normal({1, 8, 32, 2032});
  const Session session(Int8(Convolution(8), widest), {1});
  Answer(session, widest);
  const size_t resident = ResidentBytes();
  for (int64_t width = 32; width < 2032; ++width) Answer(session, Part(widest, {1, 8, 32, width}));
  EXPECT_LT(ResidentBytes(), resident + resident / 10);
}

TEST(Memory, OneDnnKeepsNothingOfTheShapesThatAreGone) {
  SKIP_IF_THE_HEAP_IS_HIDDEN();
  const Tensor widest = Random(7).Normal({1, 8, 3, 2100});
  const Session session(Convolution(8), {1});
  size_t resident = 0;
  for (int64_t width = 2100; width > 0; --width) {
    // Its tables grow with the width, so the measure is a full set of the widest plans.
    if (width == 2000) resident = ResidentBytes();
    Answer(session, Part(widest, {1, 8, 3, width}));
  }
  EXPECT_LT(ResidentBytes(), resident + (size_t{8} << 20));
}

}  // namespace
}  // namespace requant::test
