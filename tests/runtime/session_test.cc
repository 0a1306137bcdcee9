#include <atomic>
#include <cstdlib>

#include "runtime/binder.h"
#include "runtime/plan.h"
#include "support/errors.h"
#include "support/heap.h"
#include "support/network.h"

namespace {
std::atomic<int64_t> allocations = 0;
}  // namespace

#ifdef __has_feature
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZER_DEFINES_NEW
#endif
#endif

#ifndef SANITIZER_DEFINES_NEW
// Counts for the whole test program, the library included.
void* operator new(size_t bytes) {
  ++allocations;
  void* memory = std::malloc(std::max<size_t>(bytes, 1));
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }
#endif

namespace requant::test {
namespace {

using testing::ElementsAre;

class SessionTest : public testing::Test {
 protected:
  static Model Residual(int blocks) {
    Network net;
    Edge x = net.Relu(net.Conv(net.data, 3, 16, 3, {}, "stem"));
    for (int block = 0; block < blocks; ++block) {
      const Edge inner = net.Conv(net.Relu(net.Conv(x, 16, 16, 3, {{"num_group", "16"}})), 16, 16);
      x = net.Relu(net.Op("elemwise_add", {inner, x}));
    }
    x = net.Op("Pooling", {x}, {{"global_pool", "True"}, {"pool_type", "avg"}});
    return net.Done({net.Dense(net.Op("Flatten", {x}), net.random.Normal({5, 16}))});
  }
  Model Int8(int blocks) const { return QuantizeOn(Residual(blocks), {data_}).model; }

  Random random_{3};
  const Tensor data_ = random_.Normal({3, 3, 24, 24});
};

TEST_F(SessionTest, AShapeGivesTheSameBitsWhateverRanBefore) {
  for (const Model& model : {Residual(1), Int8(1)}) {
    const Session session(model);
    for (int run = 0; run < 40; ++run) {
      const Tensor data = random_.Normal({1, 3, 4, 1 + run % 20});
      ASSERT_TRUE(SameBits(session.Run({{"data", data}})[0].tensor, RunOn(model, data))) << run;
    }
  }
}

TEST_F(SessionTest, ASamplesBitsDoNotDependOnItsBatch) {
  const Model model = Int8(2);
  const Tensor first = Tensor::View(data_.raw(), DType::kFloat32, {1, 3, 24, 24});
  const Tensor batch = RunOn(model, data_);
  EXPECT_TRUE(SameBits(RunOn(model, first), Tensor::View(batch.raw(), DType::kFloat32, {1, 5})));
}

TEST_F(SessionTest, TakesAnEmptyBatch) {
  for (const Model& model : {Residual(1), Int8(1)}) {
    EXPECT_EQ(RunOn(model, Tensor(DType::kFloat32, {0, 3, 8, 8})).shape(), (Shape{0, 5}));
  }
}

TEST_F(SessionTest, AWarmRunAllocatesOnlyItsOutputs) {
  SKIP_IF_THE_HEAP_IS_HIDDEN();
  const Session session(Int8(4));
  const Feed feed{{"data", data_}};
  session.Run(feed);
  const int64_t before = allocations;
  session.Run(feed);
  // The list of outputs, and the one output's name and owner.
  EXPECT_EQ(allocations - before, 3);
}

TEST_F(SessionTest, LargeResultsStayAsTheyWereAndOnlyDroppedOnesLendTheirMemory) {
  Network net;
  const Edge minus = net.Op("negative", {net.Op("square", {net.data})});
  std::optional<Session> session(std::in_place, net.Done({minus, minus, net.Op("abs", {minus})}));
  const auto run = [&](float value, int64_t count) {
    return session->Run({{"data", Tensor({count}, std::vector<float>(count, value))}});
  };
  const std::vector<NamedTensor> held = run(2, 10000);
  EXPECT_NE(held[0].tensor.raw(), held[1].tensor.raw());
  std::vector<NamedTensor> dropped = run(3, 10000);
  const std::vector<void*> memory{dropped[0].tensor.raw(), dropped[2].tensor.raw()};
  dropped.clear();
  const std::vector<NamedTensor> longer = run(4, 10100);
  EXPECT_THAT(memory, testing::Contains(longer[2].tensor.raw()));
  session.reset();
  for (int output = 0; output < 3; ++output) {
    EXPECT_EQ(Values(held[output].tensor), std::vector<double>(10000, output < 2 ? -4 : 4));
    EXPECT_EQ(Values(longer[output].tensor), std::vector<double>(10100, output < 2 ? -16 : 16));
  }
}

TEST_F(SessionTest, TheArenaDoesNotGrowWithDepthAndTheLayoutChangesOnce) {
  const auto plan_of = [&](int blocks, const auto& look) {
    const Program program(Compile(Int8(blocks).graph(), true));
    Binder binder(program);
    return look(Plan(binder, Progress::AtStart(program, {data_})));
  };
  const auto arena = [](const Plan& plan) { return plan.arena_bytes; };
  EXPECT_LE(plan_of(12, arena), plan_of(2, arena) * 5 / 4);
  const auto changes = [](const Plan& plan) {
    return std::count_if(plan.steps.begin(), plan.steps.end(),
                         [](const PlannedStep& step) { return step.changes_layout; });
  };
  EXPECT_EQ(plan_of(3, changes), 1);
}

TEST_F(SessionTest, PackedWeightsAreFreed) {
  const Program program(Compile(Int8(1).graph(), true));
  int weights = 0;
  for (const Node& node : program.graph.nodes) {
    if (node.dtype != DType::kInt8) continue;
    EXPECT_FALSE(node.value.has_data()) << node.name;
    ++weights;
  }
  EXPECT_EQ(weights, 4);
}

TEST_F(SessionTest, TakesOtherTypesAndLayoutsForFloatData) {
  const Tensor pixels = random_.Codes(DType::kUint8, {1, 3, 5, 5});
  for (const Model& model : {Residual(1), Int8(1)}) {
    const Tensor expected = RunOn(model, pixels.As(DType::kFloat32));
    for (const Tensor& given :
         {pixels, pixels.As(DType::kFloat64), pixels.As(Layout::kChannelsLast)}) {
      EXPECT_TRUE(SameBits(RunOn(model, given), expected));
    }
  }
}

TEST_F(SessionTest, BadInputGetsOneMessageAndLeavesItUsable) {
  const Session session(Int8(1));
  const auto error = [&](const Feed& feed) { return ErrorOf([&] { session.Run(feed); }); };
  EXPECT_THAT(error({{"image", data_}}), Mentions("'data'", "'image'"));
  EXPECT_THAT(error({{"data", random_.Normal({1, 8, 8, 3})}}),
              Mentions("node 'stem'", "[1,8,8,3]", "channels-last"));
  EXPECT_THAT(error({{"data", random_.Normal({3, 8, 8})}}), Mentions("node 'stem'", "4 axes"));
  EXPECT_EQ(session.Run({{"data", data_}})[0].tensor.shape(), (Shape{3, 5}));
}

TEST(Session, OverwritesNeitherAnInputNorATensorThatIsStillNeeded) {
  Network net;
  const Edge negative = net.Op("negative", {net.data});
  const Edge flat = net.Op("Flatten", {negative});
  const Session session(
      net.Done({net.Op("square", {flat}), net.Op("abs", {negative}), flat, net.data}));
  const Tensor data = Floats({2, -3}, Shape{1, 2});
  const std::vector<NamedTensor> outputs = session.Run({{"data", data}});
  EXPECT_THAT(Values(outputs[0].tensor), ElementsAre(4, 9));
  EXPECT_THAT(Values(outputs[1].tensor), ElementsAre(2, 3));
  EXPECT_THAT(Values(outputs[2].tensor), ElementsAre(-2, 3));
  EXPECT_THAT(Values(data), ElementsAre(2, -3));
  EXPECT_NE(outputs[3].tensor.raw(), data.raw());
}

TEST(Session, AnEmptyBatchKeepsAnInferredExtent) {
  Network net;
  const Model model = net.Done({net.Op("Reshape", {net.data}, {{"shape", "(0,-1)"}})});
  EXPECT_EQ(RunOn(model, Tensor(DType::kFloat32, {0, 2, 3})).shape(), (Shape{0, 6}));
}

TEST(Session, AnUntypedInputTakesItsArraysType) {
  Network net;
  EXPECT_EQ(RunOn(net.Done({net.Op("Flatten", {net.data})}), Of(DType::kInt8, {1, 2})).dtype(),
            DType::kInt8);
}

}  // namespace
}  // namespace requant::test
