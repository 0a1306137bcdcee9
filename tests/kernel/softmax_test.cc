#include "kernel/reduction/softmax.h"

#include <gtest/gtest.h>

#include <random>

#include "kernel/isa.h"
#include "requant/ops.h"

namespace requant::kernel {
namespace {

/// Around the vector, the run, the stage, the tile and the tile that fits the stack.
std::vector<Shape> EdgeShapes() {
  std::vector<Shape> shapes{{2, 16385, 1}, {1, 4097, 3}, {700, 5, 1}, {1, 3, 3001}, {40, 33, 1}};
  for (const int64_t length : {1, 2, 7, 8, 9, 15, 16, 17, 31, 129, 513, 1025}) {
    for (const int64_t inner : {1, 3, 8, 41}) {
      shapes.push_back({inner == 41 ? 1 : 3, length, inner});
    }
  }
  for (const int64_t length : {1, 2, 7, 8, 9, 16, 23, 47, 48, 49}) {
    shapes.push_back({43, length, 1});
  }
  return shapes;
}

Tensor RandomCodes(const Shape& shape, DType dtype) {
  std::mt19937 random(shape.size());
  std::vector<int32_t> codes(shape.size());
  for (int32_t& code : codes) {
    code = static_cast<int32_t>(random() % 256) - (dtype == DType::kUint8 ? 0 : 128);
  }
  return Tensor(shape, codes).As(dtype);
}

Tensor FloatSoftmax(const Tensor& x, Isa isa, float temperature = 1) {
  const IsaOverride chosen(isa);
  Tensor out(DType::kFloat32, x.shape());
  Softmax(Lines::Along(x, 1), temperature, x.data<float>(), out.data<float>());
  return out;
}

TEST(SoftmaxKernel, FloatsHaveTheSameBitsOnEveryInstructionSet) {
  for (const Shape& shape : EdgeShapes()) {
    const Tensor x = ops::dequantize_linear(RandomCodes(shape, DType::kInt8), 0.37F);
    const auto plain = FloatSoftmax(x, Isa::kScalar).ToVector<float>();
    EXPECT_EQ(FloatSoftmax(x, SupportedIsas().back()).ToVector<float>(), plain) << ToString(shape);
    Softmax(Lines::Along(x, 1), 1, x.data<float>(), x.data<float>());
    EXPECT_EQ(x.ToVector<float>(), plain) << "in place, " << ToString(shape);
  }
}

TEST(SoftmaxKernel, FloatsAreCloseToDoublePrecision) {
  for (const int64_t length : {3, 100, 50001}) {
    const Tensor x = ops::dequantize_linear(RandomCodes({1, length}, DType::kInt8), 0.125F);
    const std::vector<float> in = x.ToVector<float>();
    const std::vector<float> out = FloatSoftmax(x, SupportedIsas().back(), 2).ToVector<float>();
    double sum = 0;
    for (const float value : in) sum += std::exp(value / 2.0);
    for (int64_t i = 0; i < length; ++i) ASSERT_NEAR(out[i] * sum / std::exp(in[i] / 2.0), 1, 2e-6);
  }
}

TEST(SoftmaxKernel, MaskedValuesGiveZeroAndNanSpreadsOverItsLine) {
  for (const Isa isa : SupportedIsas()) {
    for (const int64_t length : {4, 21}) {
      std::vector<float> values(2 * length, -INFINITY);
      values[0] = values[length] = 3;
      values[1] = -1e30F;
      values[length + 2] = NAN;
      const auto out = FloatSoftmax(Tensor({2, length}, values), isa).ToVector<float>();
      for (int64_t i = 0; i < length; ++i) {
        EXPECT_EQ(out[i], i == 0 ? 1 : 0);
        EXPECT_TRUE(std::isnan(out[length + i]));
      }
    }
  }
}

TEST(SoftmaxKernel, CodesEqualDequantizeSoftmaxQuantize) {
  for (const DType dtype : {DType::kUint8, DType::kInt8, DType::kInt32}) {
    for (const Shape& shape : EdgeShapes()) {
      const QTensor a(RandomCodes(shape, dtype), 0.043F, 9);
      // So fine that long lines have codes above zero, and that int32 shows the last bits.
      const float scale = (dtype == DType::kInt32 ? 1e-8F : 0.03F) / static_cast<float>(shape[1]);
      const Tensor shares = FloatSoftmax(ops::dequantize(a), Isa::kScalar);
      const auto expected = ops::quantize(shares, scale, 2, dtype).codes().ToVector<int32_t>();
      for (const Isa isa : SupportedIsas()) {
        const IsaOverride chosen(isa);
        EXPECT_EQ(ops::softmax(a, 1, scale, 2).codes().ToVector<int32_t>(), expected)
            << ToString(dtype) << ToString(shape) << ToString(isa);
      }
    }
  }
}

}  // namespace
}  // namespace requant::kernel
