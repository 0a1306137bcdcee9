// The quantized operators between layers, on numbers worked out by hand.

#include "support/errors.h"
#include "support/network.h"

namespace requant::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

struct Operand {
  Tensor codes;
  double min;
  double max;
};

/// Both operators commute, so this runs them both ways round.
std::vector<Tensor> RunBinary(const std::string& op, const Operand& a, const Operand& b,
                              const Attrs& attrs = {}) {
  const auto run = [&](const Operand& lhs, const Operand& rhs) {
    return RunOp("_contrib_quantized_elemwise_" + op,
                 {lhs.codes, rhs.codes, End(lhs.min), End(lhs.max), End(rhs.min), End(rhs.max)},
                 attrs);
  };
  std::vector<Tensor> outputs = run(a, b);
  EXPECT_TRUE(SameBits(run(b, a)[0], outputs[0]));
  return outputs;
}

TEST(QuantizedAdd, TakesUint8WithInt8IntoAnyScale) {
  const Operand a{Of(DType::kUint8, {255, 0, 100, 200}), 0, 2.55};
  const Operand b{Of(DType::kInt8, {127, -126, -50, 20}), -2.54, 2.54};
  EXPECT_TRUE(SameBits(RunBinary("add", a, b, Calibrated(-5.08, 5.08))[0],
                       Of(DType::kInt8, {127, -63, 0, 60})));
  EXPECT_TRUE(SameBits(RunBinary("add", a, b, Calibrated(-2.54, 2.54))[0],
                       Of(DType::kInt8, {127, -126, 0, 120})));
}

TEST(QuantizedAdd, Broadcasts) {
  const Tensor sum =
      RunBinary("add", {Of(DType::kInt8, {10, 20}, Shape{2, 1}), -12.7, 12.7},
                {Of(DType::kInt8, {1, 2, 3}), -12.7, 12.7}, Calibrated(-12.7, 12.7))[0];
  EXPECT_TRUE(SameBits(sum, Of(DType::kInt8, {11, 12, 13, 21, 22, 23}, Shape{2, 3})));
}

TEST(QuantizedAdd, WithoutCalibrationGivesInt32InTheSumOfTheRanges) {
  const auto sum = RunBinary("add", {Of(DType::kUint8, {255, 51}), 0, 1},
                             {Of(DType::kInt8, {127, -127}), -3, 3});
  EXPECT_EQ(sum[0].dtype(), DType::kInt32);
  EXPECT_THAT(Values(sum[2]), ElementsAre(4));
  EXPECT_THAT(Values(RunOp("_contrib_dequantize", sum)[0]),
              ElementsAre(DoubleNear(4, 1e-6), DoubleNear(-2.8, 1e-6)));
}

class QuantizedMul : public testing::Test {
 protected:
  // The values -2, 0.5 and 125.5, and a column of 0.25 and -31.75.
  const Operand a_{Of(DType::kUint8, {0, 5, 255}), -2, 125.5};
  const Operand b_{Of(DType::kInt8, {1, -127}, Shape{2, 1}), -31.75, 31.75};
};

TEST_F(QuantizedMul, WithoutCalibrationGivesTheProductsOfTheCodes) {
  const auto product = RunBinary("mul", a_, b_);
  EXPECT_TRUE(
      SameBits(product[0], Of(DType::kInt32, {-4, 1, 251, 508, -127, -31877}, Shape{2, 3})));
  EXPECT_THAT(Values(product[1]), ElementsAre(-0x1p28));
  EXPECT_THAT(Values(product[2]), ElementsAre(0x1p28));
}

TEST_F(QuantizedMul, RoundsAndSaturatesInACalibratedRange) {
  EXPECT_TRUE(SameBits(RunBinary("mul", a_, b_, Calibrated(-127, 127))[0],
                       Of(DType::kInt8, {0, 0, 31, 64, -16, -127}, Shape{2, 3})));
  EXPECT_TRUE(SameBits(RunBinary("mul", a_, b_, Calibrated(-10, 245, "uint8"))[0],
                       Of(DType::kUint8, {10, 10, 41, 74, 0, 0}, Shape{2, 3})));
}

TEST_F(QuantizedMul, CanGiveOneFloatOutput) {
  const auto product = RunBinary("mul", a_, b_, {{"enable_float_output", "True"}});
  ASSERT_EQ(product.size(), 1);
  EXPECT_THAT(Values(product[0]), ElementsAre(-0.5, 0.125, 31.375, 63.5, -15.875, -3984.625));
}

TEST(QuantizedAct, RaisesCodesToTheZeroPointAndKeepsTypeAndRange) {
  const auto relu =
      RunOp("_contrib_quantized_act", {Of(DType::kUint8, {0, 100, 128, 200}), End(-128), End(127)},
            {{"act_type", "relu"}});
  EXPECT_TRUE(SameBits(relu[0], Of(DType::kUint8, {128, 128, 128, 200})));
  EXPECT_THAT(Values(relu[1]), ElementsAre(-128));
  EXPECT_THAT(ErrorOf([] {
                Node::Call("_contrib_quantized_act", "act", {{"act_type", "sigmoid"}});
              }),
              Mentions("sigmoid", "relu"));
}

std::vector<double> Average(const Tensor& codes, int zero_point, Attrs attrs) {
  attrs["pool_type"] = "avg";
  return Values(RunOp("_contrib_quantized_pooling",
                      {codes, End(-zero_point), End(255 - zero_point)}, attrs)[0]);
}

TEST(QuantizedPooling, AnAveragePadsWithRealZeroOrLeavesPaddingOut) {
  const Tensor codes = Of(DType::kUint8, {18, 26, 34, 42}, Shape{1, 1, 2, 2});
  Attrs attrs{{"kernel", "(3,3)"}, {"pad", "(1,1)"}};
  EXPECT_THAT(Average(codes, 10, attrs), ElementsAre(19, 19, 19, 19));
  attrs["count_include_pad"] = "False";
  EXPECT_THAT(Average(codes, 10, attrs), ElementsAre(30, 30, 30, 30));
}

TEST(QuantizedPooling, ALastWindowThatSticksOutDividesByWhatItHolds) {
  const auto average = [](const std::vector<double>& codes, const char* size) {
    return Average(Of(DType::kUint8, codes, Shape{1, 1, static_cast<int64_t>(codes.size())}), 0,
                   {{"kernel", size}, {"stride", size}, {"pooling_convention", "full"}});
  };
  EXPECT_THAT(average({2, 4, 6}, "2"), ElementsAre(3, 6));
  EXPECT_THAT(ErrorOf([&] { average({2, 4}, "4"); }), Mentions("[1,1,2]", "window of 4"));
}

TEST(QuantizedConcat, JoinsDifferentTypesAndRanges) {
  for (const char* axis : {"0", "-1"}) {
    const auto joined = RunOp("_contrib_quantized_concat",
                              {Of(DType::kUint8, {255, 51}), Of(DType::kInt8, {-127, 32}), End(0),
                               End(1), End(-4), End(4)},
                              {{"num_args", "2"}, {"dim", axis}});
    EXPECT_TRUE(SameBits(joined[0], Of(DType::kInt8, {32, 6, -127, 32})));
    EXPECT_THAT(Values(joined[1]), ElementsAre(-4));
    EXPECT_THAT(Values(joined[2]), ElementsAre(4));
  }
}

TEST(QuantizedPad, PadsWithTheZeroPoint) {
  const auto padded =
      RunOp("_requant_quantized_pad", {Of(DType::kUint8, {1, 2}), End(-10), End(245)},
            {{"mode", "constant"}, {"pad_width", "(1,2)"}});
  EXPECT_THAT(Values(padded[0]), ElementsAre(10, 1, 2, 10, 10));
}

TEST(QuantizedBatchNorm, HonoursFixGamma) {
  Attrs attrs = Calibrated(-127, 127);
  attrs["eps"] = "0";
  const auto normalized = [&](const char* fix_gamma) {
    attrs["fix_gamma"] = fix_gamma;
    return Values(RunOp(
        "_contrib_quantized_batch_norm",
        {Of(DType::kUint8, {21}, Shape{1, 1}), End(3), End(-7), End(1), End(4), End(0), End(255)},
        attrs)[0]);
  };
  EXPECT_THAT(normalized("True"), ElementsAre(3));
  EXPECT_THAT(normalized("False"), ElementsAre(23));
}

}  // namespace
}  // namespace requant::test
