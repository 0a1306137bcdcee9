#include "kernel/isa.h"
#include "requant/plugin/format.h"
#include "support/errors.h"
#include "support/network.h"

namespace requant::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

Tensor Filled(DType dtype, const Shape& shape, double value) {
  return Of(dtype, std::vector(shape.size(), value), shape);
}

/// Every scale is 1.
std::vector<Tensor> RunLayer(const std::string& op, const Tensor& data, int zero_point,
                             const Tensor& weight, Attrs attrs) {
  attrs["no_bias"] = "True";
  const double max = data.dtype() == DType::kUint8 ? 255 - zero_point : 127;
  return RunOp(op, {data, weight, End(-zero_point), End(max), End(-127), End(127)}, attrs);
}

double Dot(const Tensor& data, const Tensor& weight) {
  return Values(
      RunLayer("_contrib_quantized_fully_connected", data, 0, weight, {{"num_hidden", "1"}})[0])[0];
}

TEST(QuantizedLayer, PairsOfProductsDoNotSaturateAt16Bits) {
  const Tensor weight = Filled(DType::kInt8, {1, 4}, 127);
  EXPECT_EQ(Dot(Filled(DType::kUint8, {1, 4}, 255), weight), 129540);
  EXPECT_EQ(Dot(Filled(DType::kInt8, {1, 4}, 127), weight), 64516);
}

TEST(QuantizedLayer, TheZeroPointIsRemovedFromTheWholeSum) {
  const auto sums =
      RunLayer("_contrib_quantized_conv", Filled(DType::kUint8, {1, 2, 1, 1}, 255), 144,
               Filled(DType::kInt8, {1, 2, 1, 1}, 113), {{"kernel", "(1,1)"}, {"num_filter", "1"}});
  EXPECT_THAT(Values(sums[0]), ElementsAre(25086));
  EXPECT_THAT(Values(RunOp("_contrib_requantize", sums, Calibrated(0, 255))[0]), ElementsAre(255));
}

TEST(QuantizedLayer, ASumThatCouldOverflowIsRefused) {
  const auto dot = [](int64_t terms) {
    return Dot(Filled(DType::kUint8, {1, terms}, 255), Filled(DType::kInt8, {1, terms}, 127));
  };
  EXPECT_EQ(dot(66311), 66311.0 * 255 * 127);
  EXPECT_THAT(ErrorOf([&] { dot(70000); }), Mentions("70000", "overflow"));
}

TEST(QuantizedLayer, PaddingIsRealZero) {
  const auto sums =
      RunOp("_contrib_quantized_conv",
            {Filled(DType::kUint8, {1, 1, 1, 1}, 138), Filled(DType::kInt8, {1, 1, 3, 3}, 1),
             End(-12.8), End(12.7), End(-127), End(127)},
            {{"kernel", "(3,3)"}, {"pad", "(1,1)"}, {"num_filter", "1"}, {"no_bias", "True"}});
  EXPECT_THAT(Values(sums[0]), ElementsAre(10));
  EXPECT_THAT(Values(RunOp("_contrib_dequantize", sums)[0]), ElementsAre(DoubleNear(1, 1e-6)));
}

TEST(QuantizedLayer, TheBiasIsRoundedToEachChannelsSteps) {
  // The data's scale is 0.5 and the weight's 1 and 2, so a bias of 5 is 10 steps and 5 steps.
  const auto sums =
      RunOp("_contrib_quantized_fully_connected",
            {Of(DType::kUint8, {4}, Shape{1, 1}), Of(DType::kInt8, {3, -3}, Shape{2, 1}),
             Of(DType::kInt8, {5, 5}), End(0), End(127.5), Floats({-127, -254}), Floats({127, 254}),
             End(-127), End(127)},
            {{"num_hidden", "2"}});
  EXPECT_THAT(Values(sums[0]), ElementsAre(22, -7));
  EXPECT_THAT(Values(RunOp("_contrib_dequantize", sums)[0]),
              ElementsAre(DoubleNear(11, 1e-5), DoubleNear(-7, 1e-5)));
}

TEST(QuantizedLayer, ABiasTooLargeForInt32GetsCoarserSteps) {
  const auto sums =
      RunOp("_contrib_quantized_fully_connected",
            {Of(DType::kUint8, {255}, Shape{1, 1}), Of(DType::kInt8, {127, 127}, Shape{2, 1}),
             Of(DType::kInt8, {127, 0}), End(0), End(1), End(-1e-6), End(1e-6), End(-5), End(5)},
            {{"num_hidden", "2"}});
  EXPECT_THAT(Values(RunOp("_contrib_dequantize", sums)[0]),
              ElementsAre(DoubleNear(5.000001, 1e-6), DoubleNear(1e-6, 1e-8)));
}

/// Small integers are exact in float, so oneDNN's float layer gives the very sums.
TEST(QuantizedLayer, SumsAreThoseOfTheFloatLayerOnTheSameIntegers) {
  for (unsigned seed = 0; seed < 120; ++seed) {
    Random random(seed);
    const bool transposed = seed % 2 == 1;
    const int64_t groups = random.Pick<int64_t>({1, 1, 2, 5});
    const int64_t inputs = random.Pick<int64_t>({1, 3, 4});
    const int64_t outputs = random.Pick<int64_t>({1, 2, 17});
    Shape data_shape{random.Int(1, 2), groups * inputs};
    Shape weight_shape =
        transposed ? Shape{groups * inputs, outputs} : Shape{groups * outputs, inputs};
    Attrs attrs{{"num_filter", std::to_string(groups * outputs)},
                {"num_group", std::to_string(groups)},
                {"no_bias", "True"}};
    for (int64_t axes = random.Pick<int64_t>({1, 2, 2, 3}); axes > 0; --axes) {
      data_shape.push_back(random.Int(5, 7));
      weight_shape.push_back(random.Int(1, 3));
      const int64_t stride = random.Int(1, 3);
      attrs["kernel"] += Format("{},", weight_shape.back());
      attrs["stride"] += Format("{},", stride);
      attrs["dilate"] += Format("{},", random.Int(1, 2));
      attrs["pad"] += Format("{},", random.Int(0, 2));
      if (transposed) attrs["adj"] += Format("{},", random.Int(0, stride - 1));
    }
    const Tensor data = random.Codes(random.Pick({DType::kUint8, DType::kInt8}), data_shape);
    const Tensor weight = random.Codes(DType::kInt8, weight_shape);
    const int zero_point = data.dtype() == DType::kUint8 ? random.Pick({0, 100}) : 0;
    SCOPED_TRACE(Format("seed {}", seed));
    const Tensor sums =
        RunLayer(transposed ? "_requant_quantized_deconv" : "_contrib_quantized_conv", data,
                 zero_point, weight, attrs)[0];
    const Tensor real = RunOp("_minus_scalar", {data.As(DType::kFloat32)},
                              {{"scalar", std::to_string(zero_point)}})[0];
    const Tensor expected = RunOp(transposed ? "Deconvolution" : "Convolution",
                                  {real, weight.As(DType::kFloat32)}, attrs)[0];
    ASSERT_TRUE(SameBits(sums, expected.As(DType::kInt32)));
  }
}

TEST(QuantizedBatchDot, SumsAreThoseOfTheFloatProductOnTheSameIntegers) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    Random random(seed);
    const int64_t k = random.Int(1, 40);
    std::vector<Tensor> inputs(2);
    std::vector<Tensor> reals;
    Attrs attrs;
    for (const int side : {0, 1}) {
      const bool transposed = random.Flip();
      attrs[side == 0 ? "transpose_a" : "transpose_b"] = transposed ? "True" : "False";
      const int64_t other = random.Int(1, 20);
      const DType dtype = random.Pick({DType::kUint8, DType::kInt8});
      const int64_t zero_point = dtype == DType::kUint8 ? random.Int(0, 255) : 0;
      inputs[side] =
          random.Codes(dtype, transposed == (side == 0) ? Shape{3, k, other} : Shape{3, other, k});
      inputs.push_back(End(static_cast<double>(-zero_point)));
      inputs.push_back(End(static_cast<double>(dtype == DType::kUint8 ? 255 - zero_point : 127)));
      reals.push_back(RunOp("_contrib_dequantize",
                            {inputs[side], inputs[2 + 2 * side], inputs[3 + 2 * side]})[0]);
    }
    ASSERT_TRUE(SameBits(RunOp("_requant_quantized_batch_dot", inputs, attrs)[0],
                         RunOp("batch_dot", reals, attrs)[0].As(DType::kInt32)))
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace requant::test
