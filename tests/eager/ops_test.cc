#include "requant/ops.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernel/isa.h"
#include "support/errors.h"

namespace requant {
namespace {

using test::ErrorOf;
using test::Mentions;
using Ints = std::vector<int32_t>;
using Floats = std::vector<float>;

constexpr DType kInt8 = DType::kInt8;
constexpr DType kUint8 = DType::kUint8;
constexpr DType kInt32 = DType::kInt32;

template <class T>
Tensor Row(const std::vector<T>& values) {
  return {{static_cast<int64_t>(values.size())}, values};
}

QTensor Codes(DType dtype, const Ints& codes, float scale = 1, int32_t zero_point = 0) {
  return {Row(codes).As(dtype), scale, zero_point};
}

Ints CodesOf(const QTensor& tensor) { return tensor.codes().ToVector<int32_t>(); }

/// The uint8 codes 0, 1, ..., 100, 0, ... in row-major order.
QTensor Counting(const Shape& shape, Layout layout = Layout::kRowMajor) {
  Ints codes(shape.size());
  for (size_t i = 0; i < codes.size(); ++i) codes[i] = static_cast<int32_t>(i % 101);
  return {Tensor(shape, codes).As(kUint8).As(layout), 1, 0};
}

template <class T>
std::vector<T> Repeated(const std::vector<T>& pattern, size_t length) {
  std::vector<T> all(length);
  for (size_t i = 0; i < length; ++i) all[i] = pattern[i % pattern.size()];
  return all;
}

TEST(QTensorTest, RefusesWhatIsNoEncoding) {
  EXPECT_THAT(ErrorOf([] { QTensor(Row(Floats{1}), 1, 0); }), Mentions("int8", "float32"));
  for (const float scale : {0.0F, -1.0F, NAN, INFINITY, 1e-40F}) {
    EXPECT_THAT(ErrorOf([&] { Codes(kInt8, {1}, scale); }), Mentions("scale"));
  }
  EXPECT_THAT(ErrorOf([] { Codes(kInt8, {1}, 1, 128); }), Mentions("zero point", "-128 to 127"));
  EXPECT_THAT(ErrorOf([] { QTensor(Tensor::View(nullptr, kInt8, {2}), 1, 0); }),
              Mentions("no memory"));
}

TEST(EagerQuantize, RoundsTiesToEvenAtEveryPositionAndLength) {
  for (const size_t length : {63, 64, 65}) {
    const Tensor x = Row(Repeated<float>({0.5, 1.5, 2.5, -0.5, -1.5, -2.5}, length));
    EXPECT_EQ(CodesOf(ops::quantize(x, 1, 0, kInt8)), Repeated<int>({0, 2, 2, 0, -2, -2}, length));
    EXPECT_EQ(CodesOf(ops::quantize(x, 1, 1, kInt8)), Repeated<int>({1, 3, 3, 1, -1, -1}, length));
  }
}

TEST(EagerQuantize, LargeValuesSaturateInsteadOfWrapping) {
  const Floats values{0x1p32F, -0x1p32F, INFINITY, -INFINITY, NAN};
  for (const size_t length : {10, 75}) {
    const Tensor x = Row(Repeated(values, length));
    EXPECT_EQ(CodesOf(ops::quantize(x, 0.5, 1, kUint8)),
              Repeated<int>({255, 0, 255, 0, 1}, length));
    EXPECT_EQ(CodesOf(ops::quantize(x, 0.5, 1, kInt8)),
              Repeated<int>({127, -128, 127, -128, 1}, length));
    EXPECT_EQ(CodesOf(ops::quantize(x, 0.5, 0, kInt32)),
              Repeated<int>({INT32_MAX, INT32_MIN, INT32_MAX, INT32_MIN, 0}, length));
  }
}

TEST(EagerQuantize, RefusesOtherTypes) {
  EXPECT_THAT(ErrorOf([] { ops::quantize(Row(Ints{1}), 1, 0, kInt8); }), Mentions("float32"));
  EXPECT_THAT(ErrorOf([] { ops::quantize(Row(Floats{1}), 1, 0, DType::kInt16); }),
              Mentions("int16"));
}

TEST(EagerDequantize, SubtractsTheZeroPointWithoutOverflow) {
  EXPECT_EQ(ops::dequantize(Codes(kUint8, {0}, 0.5, 200)).ToVector<float>(), Floats{-100});
  EXPECT_EQ(ops::dequantize_linear(Row(Ints(35, INT32_MAX)), 1, INT32_MIN).ToVector<float>(),
            Floats(35, 0x1p32F));
}

TEST(EagerDequantize, TheZeroPointMayBeOmitted) {
  EXPECT_EQ(ops::dequantize_linear(Row(Ints{-3, 5}).As(kInt8), 0.5).ToVector<float>(),
            (Floats{-1.5, 2.5}));
}

TEST(EagerDequantize, RefusesOtherTypes) {
  EXPECT_THAT(ErrorOf([] { ops::dequantize_linear(Row(Floats{1}), 1); }), Mentions("int8"));
  EXPECT_THAT(ErrorOf([] { ops::dequantize_linear(Row(Ints{1}), 1, 0, DType::kFloat16); }),
              Mentions("float16", "float32"));
}

TEST(EagerAdd, IsNotOneStepOffNearATie) {
  const QTensor a = Codes(kInt8, Ints(41, -114), 0.025346905F, -106);
  const QTensor b = Codes(kInt8, Ints(41, -122), 0.03580992F, -120);
  EXPECT_EQ(CodesOf(ops::add(a, b, 0.03658597F, -105)), Ints(41, -113));
}

TEST(EagerBinary, TakesTwoEncodingsIntoAThird) {
  for (const DType dtype : {kUint8, kInt8, kInt32}) {
    const QTensor a = Codes(dtype, Repeated<int>({0, 10, 30}, 45), 0.5, 10);  // -5, 0, 10
    const QTensor b = Codes(dtype, Repeated<int>({5, 0, 4}, 45), 2, 3);       // 4, -6, 2
    EXPECT_EQ(CodesOf(ops::add(a, b, 0.25, 30)), Repeated<int>({26, 6, 78}, 45));
    EXPECT_EQ(CodesOf(ops::add_relu(a, b, 0.25, 30)), Repeated<int>({30, 30, 78}, 45));
    EXPECT_EQ(CodesOf(ops::mul(a, b, 4, 30)), Repeated<int>({25, 30, 35}, 45));
  }
}

TEST(EagerBinary, Int8SaturatesAtMinus128) {
  const QTensor a = Codes(kInt8, Repeated<int>({-100, 100}, 40));
  EXPECT_EQ(CodesOf(ops::add(a, a, 1, 0)), Repeated<int>({-128, 127}, 40));
}

TEST(EagerBinary, EveryPairOfCodesGivesTheSameOnEveryInstructionSet) {
  Ints left(256 * 256 + 45);
  Ints right(left.size());
  for (size_t i = 0; i < left.size(); ++i) {
    left[i] = static_cast<int32_t>(i % 256);
    right[i] = static_cast<int32_t>(i / 256 % 256);
  }
  const auto results = [&](DType dtype, int32_t above_lowest, float scale) {
    const int32_t lowest = dtype == kInt8 ? -128 : 0;
    const auto operand = [&](const Ints& bytes, float step, int32_t zero_point) {
      return QTensor(ops::quantize(Row(bytes).As(DType::kFloat32), 1, lowest, dtype).codes(), step,
                     lowest + zero_point);
    };
    const QTensor a = operand(left, 0.3F, above_lowest);
    const QTensor b = operand(right, 0.5F, 255);
    return std::vector{CodesOf(ops::add(a, b, scale, lowest + 200)),
                       CodesOf(ops::add_relu(a, b, scale, lowest + above_lowest)),
                       CodesOf(ops::mul(a, b, 16 * scale, lowest + above_lowest))};
  };
  for (const DType dtype : {kUint8, kInt8}) {
    // The small scales overflow 16 bits and 32 bits on the way.
    for (const auto& [above_lowest, scale] :
         {std::pair{0, 1.0F}, {131, 0.37F}, {255, 1e-4F}, {7, 1e-12F}}) {
      const auto fast = results(dtype, above_lowest, scale);
      const kernel::IsaOverride plain(kernel::Isa::kScalar);
      EXPECT_EQ(fast, results(dtype, above_lowest, scale)) << ToString(dtype) << " " << scale;
    }
  }
}

TEST(EagerBinary, Broadcasts) {
  const QTensor column(Tensor({2, 1}, Ints{10, 20}).As(kInt8), 1, 0);
  const QTensor sum = ops::add(column, Codes(kInt8, {1, 2, 3}), 1, 0);
  EXPECT_EQ(sum.codes().shape(), (Shape{2, 3}));
  EXPECT_EQ(CodesOf(sum), (Ints{11, 12, 13, 21, 22, 23}));
}

TEST(EagerBinary, WritesIntoAnInputWithTheOutputsEncoding) {
  const QTensor a = Codes(kUint8, {2, 4, 6});
  ops::add(a, a, QTensor(a.codes(), 4, 1));
  EXPECT_EQ(CodesOf(a), (Ints{2, 3, 4}));
  ops::mul(a, a, a);
  EXPECT_EQ(CodesOf(a), (Ints{4, 9, 16}));
}

TEST(EagerBinary, ReadsAnInputThatOverlapsTheOutputAsItWas) {
  std::vector<uint8_t> memory(101);
  const auto view = [&](int start, const Shape& shape) {
    return QTensor(Tensor::View(&memory[start], kUint8, shape), 1, 0);
  };
  Ints doubled(100);
  Ints plus_row(100);
  for (int i = 0; i < 100; ++i) {
    doubled[i] = 2 * i;
    plus_row[i] = i + i % 50;
  }
  std::iota(memory.begin(), memory.end(), 0);
  ops::add(view(0, {100}), view(0, {100}), view(1, {100}));
  EXPECT_EQ(CodesOf(view(1, {100})), doubled);
  std::iota(memory.begin(), memory.end(), 0);
  ops::add(view(0, {2, 50}), view(0, {50}), view(0, {2, 50}));
  EXPECT_EQ(CodesOf(view(0, {100})), plus_row);
}

TEST(EagerBinary, RefusesMixedTypesAndUnfitShapes) {
  const QTensor a = Codes(kUint8, {1, 2});
  EXPECT_THAT(ErrorOf([&] {
                ops::add(a, Codes(kInt8, {1, 2}), 1, 0);
              }),
              Mentions("add", "uint8 and int8"));
  EXPECT_THAT(ErrorOf([&] { ops::mul(a, Codes(kUint8, {1, 2, 3}), 1, 0); }), Mentions("broadcast"));
  EXPECT_THAT(ErrorOf([&] { ops::add(a, a, Codes(kInt8, {0, 0})); }), Mentions("is int8 [2]"));
  EXPECT_THAT(ErrorOf([&] { ops::add_relu(a, a, Codes(kUint8, {0})); }), Mentions("be uint8 [2]"));
}

void ExpectEqual(const QTensor& actual, const Ints& codes, float scale, int32_t zero_point) {
  EXPECT_EQ(CodesOf(actual), codes);
  EXPECT_EQ(actual.scale(), scale);
  EXPECT_EQ(actual.zero_point(), zero_point);
}

TEST(EagerAddScalar, MovesTheZeroPointWhileItStaysACode) {
  const QTensor a = Codes(kUint8, {0, 100, 255}, 0.5, 100);
  ExpectEqual(ops::add_scalar(a, 10.1), {0, 100, 255}, 0.5, 80);
  ExpectEqual(ops::add_scalar(10.1, a), {0, 100, 255}, 0.5, 80);
  ExpectEqual(ops::add_scalar(a, Row(Floats{50})), {0, 100, 255}, 0.5, 0);
  ExpectEqual(ops::add_scalar_relu(-10, a), {120, 120, 255}, 0.5, 120);
}

TEST(EagerAddScalar, WidensTheScaleOtherwise) {
  const QTensor a = Codes(kInt8, {-128, -1, 127}, 1, -128);  // 0, 127, 255
  ExpectEqual(ops::add_scalar(a, 255), {0, 63, 127}, 2, -128);
  ExpectEqual(ops::add_scalar(a, -510), {-128, -65, -1}, 2, 127);
  ExpectEqual(ops::add_scalar_relu(a, -510), {127, 127, 127}, 2, 127);
}

TEST(EagerAddScalar, HoldsHugeScalarsAndRefusesImpossibleOnes) {
  const QTensor a = Codes(kUint8, Repeated<int>({0, 255}, 40), 1e-3, 7);
  for (const double scalar : {4e3, 5e3, -1e9, 1e30}) {
    for (const float sum : ops::dequantize(ops::add_scalar(a, scalar)).ToVector<float>()) {
      EXPECT_NEAR(sum / scalar, 1, 1e-4);
    }
  }
  EXPECT_THAT(ErrorOf([&] { ops::add_scalar(a, 1e300); }), Mentions("too large"));
  EXPECT_THAT(ErrorOf([&] { ops::add_scalar(a, NAN); }), Mentions("finite"));
  EXPECT_THAT(ErrorOf([&] { ops::add_scalar(a, Row(Floats{1, 2})); }), Mentions("one element"));
}

TEST(EagerAddScalar, TakesInt32) {
  ExpectEqual(ops::add_scalar(Codes(kInt32, {-5, INT32_MAX}), 3), {-5, INT32_MAX}, 1, -3);
  const QTensor wide = ops::add_scalar(Codes(kInt32, {0, 1 << 30}), 0x1p33);
  EXPECT_THAT(ops::dequantize(wide).ToVector<float>(),
              testing::Pointwise(testing::FloatEq(), Floats{0x1p33F, 0x1.2p33F}));
}

TEST(EagerAddScalar, SetsTheEncodingOfItsOutput) {
  QTensor a = Codes(kUint8, {1, 255});
  const Tensor memory = a.codes();
  ops::add_scalar(a, 255, a);
  ExpectEqual(a, {128, 255}, 2, 0);
  EXPECT_EQ(a.codes().raw(), memory.raw());
}

TEST(EagerRelu, RaisesCodesToTheZeroPoint) {
  for (const DType dtype : {kUint8, kInt8, kInt32}) {
    QTensor a = Codes(dtype, {0, 100, 127}, 0.5, 64);
    ExpectEqual(ops::relu(a), {64, 100, 127}, 0.5, 64);
    EXPECT_EQ(CodesOf(a)[0], 0);
    ops::relu(a, a);
    ExpectEqual(a, {64, 100, 127}, 0.5, 64);
  }
}

TEST(EagerRelu, TakesFloats) {
  const Tensor x = Row(Floats{-1, 2});
  EXPECT_EQ(ops::relu(x).ToVector<float>(), (Floats{0, 2}));
  ops::relu(x, x);
  EXPECT_EQ(x.ToVector<float>(), (Floats{0, 2}));
  EXPECT_THAT(ErrorOf([] { ops::relu(Row(Ints{1})); }), Mentions("relu", "float32"));
}

Ints Shares(const Ints& codes, int32_t zero_point = 0) {
  return CodesOf(ops::softmax(Codes(kInt8, codes, 0.1F, zero_point), -1, 1.0F / 256, -128));
}

TEST(EagerSoftmax, CertaintyDoesNotWrapToZero) {
  EXPECT_EQ(Shares({127, -128, -128, -128}), (Ints{127, -128, -128, -128}));
}

TEST(EagerSoftmax, DoesNotDependOnTheZeroPoint) {
  EXPECT_EQ(Shares({0, 10, 20}), (Ints{-105, -65, 42}));
  EXPECT_EQ(Shares({0, 10, 20}, -20), (Ints{-105, -65, 42}));
}

TEST(EagerSoftmax, ManyEqualInputsRoundToZero) {
  EXPECT_EQ(Shares(Ints(1000, 5)), Ints(1000, -128));
}

TEST(EagerSoftmax, IsExactForEveryShortLineOfSmallValues) {
  constexpr int kCodes = 7;  // Those of [0, 8) at the scale 1.3.
  for (int64_t length = 2, lines = kCodes * kCodes; length <= 5; ++length, lines *= kCodes) {
    Ints codes;
    Ints expected;
    for (int64_t line = 0; line < lines; ++line) {
      double sum = 0;
      for (int64_t i = 0, digits = line; i < length; ++i, digits /= kCodes) {
        codes.push_back(static_cast<int32_t>(digits % kCodes));
        sum += std::exp(1.3 * codes.back());
      }
      for (auto code = codes.end() - length; code != codes.end(); ++code) {
        expected.push_back(std::min<int>(255, std::lround(256 * std::exp(1.3 * *code) / sum)));
      }
    }
    const QTensor a(Tensor({lines, length}, codes).As(kUint8), 1.3F, 0);
    EXPECT_EQ(CodesOf(ops::softmax(a, 1, 1.0F / 256, 0)), expected) << "length " << length;
  }
}

TEST(EagerSoftmax, RefusesAMissingAxis) {
  EXPECT_THAT(ErrorOf([] { ops::softmax(Counting({2, 3}), -3, 1, 0); }), Mentions("no axis -3"));
}

/// The result of each function that keeps the shape.
std::vector<QTensor> AllResults(const QTensor& a) {
  const QTensor shifted(a.codes(), 0.1F, 50);
  return {ops::add(a, shifted, 1, 3),
          ops::add_relu(shifted, shifted, 1, 3),
          ops::mul(a, shifted, 4, 70),
          ops::add_scalar(a, -3),
          ops::add_scalar(a, 30),
          ops::relu(shifted),
          ops::softmax(shifted, 1, 1.0F / 256, 0),
          ops::softmax(shifted, -1, 1.0F / 256, 0),
          ops::quantize(ops::relu(ops::dequantize(shifted)), 0.3F, 1, kInt8)};
}

TEST(EagerOps, ChannelsLastGivesChannelsLast) {
  const auto plain = AllResults(Counting({2, 19, 3, 5}));
  const auto last = AllResults(Counting({2, 19, 3, 5}, Layout::kChannelsLast));
  for (size_t i = 0; i < plain.size(); ++i) {
    EXPECT_EQ(last[i].codes().layout(), Layout::kChannelsLast) << i;
    EXPECT_EQ(CodesOf(last[i]), CodesOf(plain[i])) << i;
  }
}

TEST(EagerOps, AnOutputMayBeTheInputInAnotherLayout) {
  const Shape shape{2, 19, 3, 5};
  const auto reordered = [&](const QTensor& a) {
    return QTensor(Tensor::View(a.codes().raw(), kUint8, shape, Layout::kChannelsLast), 1, 0);
  };
  for (int function = 0; function < 3; ++function) {
    const QTensor a = Counting(shape);
    QTensor out = reordered(a);
    if (function == 0) ops::relu(a, out);
    if (function == 1) ops::add_scalar(a, -1, out);
    if (function == 2) ops::add(a, Codes(kUint8, {0}), out);
    EXPECT_EQ(CodesOf(out), CodesOf(Counting(shape))) << function;
  }
}

TEST(EagerOps, TakeAnEmptyBatch) {
  for (const QTensor& result : AllResults(Counting({0, 3, 4}))) {
    EXPECT_EQ(result.codes().shape(), (Shape{0, 3, 4}));
  }
}

TEST(EagerOps, GiveTheSameOnAnyNumberOfThreads) {
  const QTensor a = Counting({7, 131, 301});
  ops::set_threads(1);
  const auto alone = AllResults(a);
  ops::set_threads(3);
  const auto together = AllResults(a);
  ops::set_threads(0);
  for (size_t i = 0; i < alone.size(); ++i) EXPECT_EQ(CodesOf(together[i]), CodesOf(alone[i])) << i;
  EXPECT_THAT(ErrorOf([] { ops::set_threads(-1); }), Mentions("-1 threads"));
}

}  // namespace
}  // namespace requant
