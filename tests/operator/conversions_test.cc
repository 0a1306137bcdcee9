// quantize, quantize_v2, dequantize and requantize, on numbers worked out by hand.

#include "support/errors.h"
#include "support/network.h"

namespace requant::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

std::vector<double> Repeated(const std::vector<double>& pattern, size_t length) {
  std::vector<double> values(length);
  for (size_t i = 0; i < length; ++i) values[i] = pattern[i % pattern.size()];
  return values;
}

TEST(Rounding, IsTheSameAtEveryPositionAndLength) {
  for (const size_t length : {63, 64, 65}) {
    const Tensor ties = Floats(Repeated({0.5, 1.5, 2.5, -0.5, -1.5, -2.5}, length));
    EXPECT_EQ(Values(RunOp("_contrib_quantize_v2", {ties}, Calibrated(-127, 127))[0]),
              Repeated({0, 2, 2, 0, -2, -2}, length));
    EXPECT_EQ(Values(RunOp("_contrib_quantize_v2", {ties}, Calibrated(-3, 252, "uint8"))[0]),
              Repeated({3, 5, 5, 3, 1, 1}, length));

    const Tensor codes = Of(DType::kUint8, Repeated({106, 114, 122}, length));
    Attrs attrs = Calibrated(-126, 129, "uint8");
    const std::vector<double> leaked = Repeated({124, 124, 126}, length);
    EXPECT_EQ(Values(RunOp("_requant_quantized_prelu", {codes, End(0.125), End(-126), End(129)},
                           attrs)[0]),
              leaked);
    attrs["function"] = "leaky #0 0.125";
    EXPECT_EQ(Values(RunOp("_requant_quantized_table", {codes, End(-126), End(129)}, attrs)[0]),
              leaked);
  }
}

TEST(Quantize, SaturatesAndNeverWraps) {
  const Tensor huge = Floats(Repeated({0x1p32, -0x1p32, INFINITY, -INFINITY, NAN}, 50));
  EXPECT_EQ(Values(RunOp("_contrib_quantize", {huge, End(-0.5), End(127)})[0]),
            Repeated({255, 0, 255, 0, 1}, 50));
  EXPECT_THAT(Values(RunOp("_contrib_quantize_v2", {Floats({-0.5, 1.5})}, Calibrated(0, 1))[0]),
              ElementsAre(0, 255));
}

TEST(Quantize, TakesOneRangeForEachRow) {
  const Tensor min = Floats({-1, 0, -10}, Shape{3, 1});
  const Tensor max = Floats({0.5, 0, 10}, Shape{3, 1});
  const auto q =
      RunOp("_contrib_quantize", {Floats({1, -0.25, 0, 0, 10, 1}, Shape{3, 2}), min, max},
            {{"out_type", "int8"}});
  EXPECT_THAT(Values(q[0]), ElementsAre(127, -32, 0, 0, 127, 13));
  EXPECT_THAT(Values(q[2]), ElementsAre(1, 0, 10));
  EXPECT_NEAR(Values(RunOp("_contrib_dequantize", q)[0])[5], 13 * 10.0 / 127, 1e-6);
}

TEST(QuantizeV2, WithoutCalibrationTakesTheDatasOwnRange) {
  const auto q = RunOp("_contrib_quantize_v2", {Floats({-1, 4, NAN})}, {{"out_type", "uint8"}});
  EXPECT_THAT(Values(q[0]), ElementsAre(0, 255, 51));
  EXPECT_THAT(Values(q[1]), ElementsAre(-1));
  EXPECT_THAT(Values(q[2]), ElementsAre(4));
}

TEST(QuantizeV2, CopiesCodes) {
  const auto q = RunOp("_contrib_quantize_v2", {Of(DType::kUint8, {0, 200})});
  EXPECT_TRUE(SameBits(q[0], Of(DType::kUint8, {0, 200})));
  EXPECT_THAT(Values(q[2]), ElementsAre(255));
}

TEST(Requantize, TheLowestInt32GivesNoNegativeScale) {
  const auto q = RunOp("_contrib_requantize",
                       {Of(DType::kInt32, {-0x1p31, 0x1p29, 0x1p31 - 1}), End(-1), End(1)});
  EXPECT_TRUE(SameBits(q[0], Of(DType::kInt8, {-127, 32, 127})));
  EXPECT_THAT(Values(q[1]), ElementsAre(-1));
  EXPECT_THAT(Values(q[2]), ElementsAre(1));
}

TEST(Dequantize, KeepsMinimumAndMaximumApart) {
  const auto values = [](const Tensor& codes, double min, double max) {
    return Values(RunOp("_contrib_dequantize", {codes, End(min), End(max)})[0]);
  };
  EXPECT_THAT(values(Of(DType::kUint8, {0, 255}), -1, 3),
              ElementsAre(DoubleNear(-1, 2.0 / 255), DoubleNear(3, 2.0 / 255)));
  EXPECT_THAT(values(Of(DType::kInt8, {127}), -1, 3), ElementsAre(DoubleNear(3, 1e-6)));
  EXPECT_THAT(values(Of(DType::kUint8, {0}), -100, 27.5), ElementsAre(-100));
  EXPECT_THAT(ErrorOf([&] { values(Of(DType::kInt8, {1}), 3, -1); }),
              Mentions("node 'node'", "[3, -1]"));
  EXPECT_THAT(ErrorOf([&] { values(Floats({1}), 0, 1); }), Mentions("data is float32", "int8"));
}

}  // namespace
}  // namespace requant::test
