// Small models on which other quantizers have gone wrong.

#include "kernel/isa.h"
#include "support/errors.h"
#include "support/heap.h"
#include "support/network.h"
#include "support/temp_folder.h"

namespace requant::test {
namespace {

using Method = CalibrationMethod;
using testing::DoubleNear;
using testing::ElementsAre;

Tensor Row(const std::vector<double>& values) {
  return Floats(values, Shape{1, static_cast<int64_t>(values.size())});
}
Tensor Column(const std::vector<double>& values) {
  return Floats(values, Shape{static_cast<int64_t>(values.size()), 1});
}

Model OneLayer(const Tensor& weight, const Tensor& bias = {}) {
  Network net;
  return net.Done({net.Dense(net.data, weight, bias, "dense")});
}

/// A model left in float would pass any of these tests.
Model InInt8(const Model& model, const std::vector<Tensor>& batches,
             const QuantizeOptions& options = {}) {
  Model quantized = QuantizeOn(model, batches, options).model;
  EXPECT_THAT(Inspect(quantized).float_layers, ElementsAre());
  return quantized;
}

/// That of the last step. Only on AVX2 does it depend on the weights.
std::optional<std::string> KernelOnAvx2(const Model& model, const Tensor& data) {
  if (!kernel::CpuHas(kernel::Isa::kAvx2)) return std::nullopt;
  const kernel::IsaOverride avx2(kernel::Isa::kAvx2);
  return Session(model).Profile({{"data", data}}).back().kernel;
}

TEST(Quantizing, KeepsAReluAndDoesNotMistakeASigmoidForOne) {
  const Tensor data = Column({-1, 0.5, 1});
  const auto result = [&](const char* function, bool after_layer) {
    Network net;
    const Edge in = after_layer ? net.Dense(net.data, Row({1})) : net.data;
    const Model model = net.Done({net.Op("Activation", {in}, {{"act_type", function}})});
    const Model quantized = InInt8(model, {data}, With(Method::kAuto, QuantizeMode::kFull));
    EXPECT_EQ(Inspect(quantized).operators.count("Activation"), 0);
    return Values(RunOn(quantized, data));
  };
  for (const bool after_layer : {true, false}) {
    EXPECT_THAT(result("relu", after_layer),
                ElementsAre(0, DoubleNear(0.5, 0.02), DoubleNear(1, 0.02)));
  }
  EXPECT_THAT(
      result("sigmoid", true),
      ElementsAre(DoubleNear(0.269, 0.015), DoubleNear(0.622, 0.015), DoubleNear(0.731, 0.015)));
}

TEST(Quantizing, AnEmptyOrTinyRangeStillGivesTheBias) {
  const Model model = OneLayer(Row({1, 1}), Floats({0.25}));
  std::vector<Method> methods = kCalibratedMethods;
  methods.push_back(Method::kNone);
  for (const Method method : methods) {
    for (const std::vector<Tensor>& batches :
         {std::vector{Row({0, 0})}, std::vector{Row({0, 1e-40})},
          std::vector{Row({0, 1e-40}), Row({0, 1})}}) {
      EXPECT_THAT(Values(RunOn(InInt8(model, batches, With(method)), Row({0, 0}))),
                  ElementsAre(DoubleNear(0.25, 1e-4)));
    }
  }
}

TEST(Quantizing, ABiasTooLargeForInt32WidensItsChannelsWeights) {
  const Model quantized =
      InInt8(OneLayer(Column({1e-7, 1e-7}), Floats({5, -4.5})), {Column({0, 1})});
  EXPECT_THAT(Values(RunOn(quantized, Row({1}))),
              ElementsAre(DoubleNear(5, 1e-5), DoubleNear(-4.5, 1e-5)));
  const TempFolder folder;
  Save(quantized, folder / "x-symbol.json");
  EXPECT_TRUE(
      SameBits(RunOn(Load(folder / "x-symbol.json"), Row({1})), RunOn(quantized, Row({1}))));
  Save(quantized, folder / "x.onnx");
  EXPECT_THAT(Values(RunOn(Load(folder / "x.onnx"), Row({1}))),
              ElementsAre(DoubleNear(5, 1e-5), DoubleNear(-4.5, 1e-5)));
  const Graph& graph = quantized.graph();
  const Node& layer = graph.producer(graph.producer(graph.outputs[0].edge).inputs[0]);
  const double weight_scale = Values(graph.producer(layer.inputs[6]).value)[0] / 127;
  EXPECT_LT(5 / (weight_scale / 255), 0x1p31);
}

TEST(Quantizing, ALongSumGetsRoomInInt32) {
  const Tensor data = Row(std::vector(140000, 255.0));
  const Model quantized = InInt8(OneLayer(Row(std::vector(140000, 127.0))), {data});
  EXPECT_NEAR(Values(RunOn(quantized, data))[0] / (140000.0 * 255 * 127), 1, 0.02);
}

TEST(Quantizing, WeightsHaveARangeForEachChannelAndTakeTheFastKernel) {
  const Model quantized =
      InInt8(OneLayer(Floats({10, 10, 0.01, 0.01}, Shape{2, 2})), {Row({1, 1})});
  EXPECT_THAT(Values(RunOn(quantized, Row({1, 1}))),
              ElementsAre(DoubleNear(20, 0.2), DoubleNear(0.02, 2e-4)));
  EXPECT_THAT(KernelOnAvx2(quantized, Row({1, 1})), testing::AnyOf(std::nullopt, "avx2 pairs"));
}

TEST(Quantizing, WeightsAreRoundedForTheDataAndKeepThePairBound) {
  // Whole numbers from 0 to 255 are their own codes, so all of the error is the weights'.
  const auto smooth_images = [](unsigned seed) {
    Random random(seed);
    std::vector<double> pixels;
    for (int image = 0; image < 64; ++image) {
      const int64_t brightness = image == 0 ? 0 : image == 1 ? 245 : random.Int(0, 245);
      for (int i = 0; i < 40 * 16; ++i) {
        pixels.push_back(static_cast<double>(brightness + random.Int(0, 10)));
      }
    }
    return Floats(pixels, Shape{64, 40, 4, 4});
  };
  Network net;
  const Model model = net.Done({net.Conv(net.data, 40, 8, 3)});
  const Tensor data = smooth_images(1);
  const Model nearest = InInt8(model, {data}, With(Method::kNone));
  const Model for_data = InInt8(model, {smooth_images(2)}, With(Method::kNaive));
  EXPECT_GT(Sqnr(RunOn(for_data, data), RunOn(model, data)),
            Sqnr(RunOn(nearest, data), RunOn(model, data)) + 6);
  EXPECT_NE(KernelOnAvx2(for_data, data), "avx2 widened");
}

TEST(Quantizing, LayersThatShareParametersOrNamesKeepTheirOwnRanges) {
  Network net;
  const Edge weight = net.Parameter("w", Row({1}));
  const Edge bias = net.Parameter("b", Floats({0.5}));
  const auto dense = [&](Edge in) {
    return net.Op("FullyConnected", {in, weight, bias}, {{"num_hidden", "1"}}, "fc");
  };
  const Edge larger = net.Op("_mul_scalar", {net.data}, {{"scalar", "100"}}, "b0");
  const Model quantized = InInt8(net.Done({dense(net.data), dense(larger)}), {Column({0, 1})});
  const TempFolder folder;
  for (const char* name : {"x-symbol.json", "x.onnx"}) Save(quantized, folder / name);
  for (const Model& model : {quantized, Load(folder / "x-symbol.json"), Load(folder / "x.onnx")}) {
    const std::vector<NamedTensor> outputs = Session(model).Run({{"data", Row({1})}});
    EXPECT_THAT(Values(outputs[0].tensor), ElementsAre(DoubleNear(1.5, 0.01)));
    EXPECT_THAT(Values(outputs[1].tensor), ElementsAre(DoubleNear(100.5, 0.3)));  // Half a step.
  }
}

TEST(Quantizing, AChainOfLayersOfOneNameOrNoneKeepsARangeForEach) {
  for (const char* name : {"fc", ""}) {
    Network net;
    const auto dense = [&](Edge in, double weight) {
      return net.Call("FullyConnected", name, {in, net.Constant(Row({weight}))},
                      {{"num_hidden", "1"}, {"no_bias", "True"}});
    };
    const Model model = net.Done({dense(dense(dense(net.data, 1), 100), 1)});
    const Model quantized = InInt8(model, {Column({0, 1})}, With(Method::kNaive));
    EXPECT_THAT(Values(RunOn(quantized, Column({0.2, 1}))),
                ElementsAre(DoubleNear(20, 0.4), DoubleNear(100, 0.4)));
  }
}

TEST(Quantizing, NanIsLeftOutOfARangeWithAWarning) {
  const Model model = OneLayer(Row({1}));
  for (const Tensor& data : {Column({NAN, -1, 2}), Column({-1, 2, NAN})}) {
    const QuantizeResult result = QuantizeOn(model, {data});
    EXPECT_THAT(result.warnings, ElementsAre(Mentions("'data'", "NaN"), Mentions("too few")));
    EXPECT_THAT(Values(RunOn(result.model, Column({-5, 5}))),
                ElementsAre(DoubleNear(-1, 0.01), DoubleNear(2, 0.01)));
  }
  EXPECT_THAT(ErrorOf([&] {
                QuantizeOn(model, {Column({NAN, NAN})});
              }),
              Mentions("'data'", "always NaN"));
  EXPECT_THAT(ErrorOf([&] { Quantize(OneLayer(Row({NAN})), nullptr, With(Method::kNone)); }),
              Mentions("'dense'", "weight", "NaN"));
}

TEST(Quantizing, AMaskDoesNotTakeTheRangeOfTheLogits) {
  const Tensor identity = Floats({1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1}, Shape{4, 4});
  for (const double mask : {-HUGE_VAL, -3.4e38, -10000.0}) {
    for (const QuantizeMode mode : {QuantizeMode::kSmart, QuantizeMode::kFull}) {
      Network net;
      const Edge masked = net.Op(
          "elemwise_add", {net.Dense(net.data, identity), net.Constant(Row({0, 0, 0, mask}))});
      const Model model =
          net.Done({net.Dense(net.Op("softmax", {net.Op("Flatten", {masked})}), identity)});
      const Tensor data = Row({1, 2, 3, 4});
      EXPECT_THAT(Values(RunOn(InInt8(model, {data}, With(Method::kAuto, mode)), data)),
                  testing::Pointwise(DoubleNear(0.02), {0.090, 0.245, 0.665, 0.0}))
          << mask;
    }
  }
}

TEST(Quantizing, IndicesAreNeverRounded) {
  Network net;
  const Edge indices = net.Op("Flatten", {net.data});
  const Edge table = net.Constant(Evenly(0, 999, 1000).Reshaped({1000, 1}));
  const Model model = net.Done(
      {net.Op("Cast", {net.Op("Flatten", {net.data})}, {{"dtype", "int32"}}),
       net.Op("Embedding", {indices, table}, {{"input_dim", "1000"}, {"output_dim", "1"}})});
  const Tensor data = Row({5, 502, 640, 999});
  const Model quantized = InInt8(model, {data}, With(Method::kAuto, QuantizeMode::kFull));
  EXPECT_EQ(Values(RunOn(quantized, data)), Values(data));
  EXPECT_EQ(Inspect(quantized).operators.at("Flatten"), 2);
}

TEST(Quantizing, ASoftmaxCanBeSurerThanItWasInCalibration) {
  Network net;
  const Edge second = net.Op("slice_axis", {net.Op("softmax", {net.data})},
                             {{"axis", "1"}, {"begin", "1"}, {"end", "2"}});
  const Model quantized =
      InInt8(net.Done({second}), {Row({3, -3})}, With(Method::kAuto, QuantizeMode::kFull));
  EXPECT_THAT(Values(RunOn(quantized, Row({-3, 3}))), ElementsAre(DoubleNear(0.9975, 0.004)));
}

TEST(Quantizing, OneHugeBiasLeavesTheOthersWhole) {
  const Model quantized = InInt8(OneLayer(Column({1, 1}), Floats({0.2, -1e10})), {Column({0, 1})});
  EXPECT_THAT(Values(RunOn(quantized, Row({1}))),
              ElementsAre(DoubleNear(1.2, 0.01), DoubleNear(-1e10, 1e4)));
}

TEST(Quantizing, ATensorThatWasAlwaysZeroStillCounts) {
  const Model quantized = InInt8(OneLayer(Row({1}), Floats({1})), {Row({0})});
  EXPECT_THAT(Values(RunOn(quantized, Row({3}))), ElementsAre(DoubleNear(4, 0.02)));
}

TEST(Quantizing, AnInputTakesItsShapeFromCalibrationOnlyIfItHasABatch) {
  EXPECT_EQ(InInt8(OneLayer(Row({1, 2})), {Row({3, 4})}).inputs()[0].shape,
            (Shape{Shape::kOpen, 2}));
  Network net;
  const Model fixed =
      net.Done({net.Dense(net.Op("Reshape", {net.data}, {{"shape", "(1,-1)"}}), Row({1, 2}))});
  EXPECT_EQ(InInt8(fixed, {Column({3, 4})}).inputs()[0].shape, std::nullopt);
}

/// Ever larger values in new memory, and the most memory in use between batches.
class GrowingBatches : public DataSource {
 public:
  explicit GrowingBatches(int count) : left_(count) {}

  std::optional<Batch> Next() override {
    most_bytes = std::max(most_bytes, HeapBytes());
    if (left_-- == 0) return std::nullopt;
    values_.data<float>()[0] += 1;
    return Batch{{{"data", values_.Clone()}}, {}, ""};
  }

  size_t most_bytes = 0;

 private:
  int left_;
  Tensor values_ = Random(1).Normal({1, 16, 32, 32});
};

TEST(Quantizing, MemoryDoesNotGrowWithTheData) {
  SKIP_IF_THE_HEAP_IS_HIDDEN();
  Network net;
  const Model model = net.Done({net.Relu(net.Conv(net.data, 16, 16))});
  const auto most_bytes = [&](int batches) {
    GrowingBatches source(batches);
    Quantize(model, &source, With(Method::kEntropy));
    return source.most_bytes;
  };
  const size_t few = most_bytes(20);
  EXPECT_LT(most_bytes(2000), few + (1 << 20));
}

TEST(Compare, MeasuresErrorAgreementAndAccuracy) {
  const Model reference = OneLayer(Floats({1, 0, 0, 1}, Shape{2, 2}));
  const Model shifted = OneLayer(Floats({1, 0, 0, 1}, Shape{2, 2}), Floats({0, 2}));
  const Batch batch{
      {{"data", Floats({4, 3, 5, 0, 0, 5, 5, 0}, Shape{4, 2})}}, {0, 0, 1, 1}, "samples.npy"};
  const Comparison result = Compare(reference, shifted, *OpenData({batch}));
  EXPECT_EQ(result.samples, 4);
  EXPECT_NEAR(result.outputs.at(0).sqnr_db, 10 * std::log10(100.0 / 16), 1e-9);
  EXPECT_EQ(result.outputs[0].max_abs_error, 2);
  EXPECT_EQ(result.outputs[0].agreement, 0.75);
  EXPECT_EQ(result.reference_accuracy, 0.75);
  EXPECT_EQ(result.accuracy, 0.5);

  const Batch mislabelled{batch.feed, {0, 0, 1, 2}, "samples.npy"};
  EXPECT_THAT(ErrorOf([&] { Compare(reference, shifted, *OpenData({mislabelled})); }),
              Mentions("samples.npy", "0 to 1"));
  EXPECT_THAT(ErrorOf([&] {
                Compare(reference, OneLayer(Row({1, 1})), *OpenData({batch}));
              }),
              Mentions("[4,2]", "[4,1]"));
}

}  // namespace
}  // namespace requant::test
