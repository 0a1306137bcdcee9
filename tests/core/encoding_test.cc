#include "core/encoding.h"

#include <gtest/gtest.h>

#include <cfloat>

#include "support/errors.h"

namespace requant::test {
namespace {

TEST(Encoding, Int8IsSymmetricAroundTheLargerEnd) {
  const Encoding encoding = EncodingOf({-1, 3}, DType::kInt8);
  EXPECT_EQ(encoding.scale, 3.0F / 127);
  EXPECT_EQ(encoding.zero_point, 0);
  EXPECT_EQ(QuantizeValue(-100, encoding), -127);
  EXPECT_EQ(DequantizeValue(-128, encoding), -128 * (3.0F / 127));
}

TEST(Encoding, Uint8IsAffineAndHoldsZero) {
  EXPECT_EQ(EncodingOf({-1, 3}, DType::kUint8).zero_point, 64);  // 63.75
  EXPECT_EQ(EncodingOf({-1, 3}, DType::kUint8).scale, 4.0F / 255);
  EXPECT_EQ(EncodingOf({2, 3}, DType::kUint8).scale, 3.0F / 255);
  EXPECT_EQ(EncodingOf({2, 3}, DType::kUint8).zero_point, 0);
  EXPECT_EQ(EncodingOf({-3, -2}, DType::kUint8).zero_point, 255);
}

TEST(Encoding, TiesGoToEvenBeforeTheZeroPointIsAdded) {
  const Encoding encoding = EncodingOf(1, 1, DType::kInt8);
  EXPECT_EQ(QuantizeValue(0.5F, encoding), 1);
  EXPECT_EQ(QuantizeValue(1.5F, encoding), 3);
  EXPECT_EQ(QuantizeValue(-2.5F, encoding), -1);
}

TEST(Encoding, NanIsZeroAndInfinitiesAreTheEnds) {
  const Encoding encoding = EncodingOf(0.5F, 7, DType::kUint8);
  EXPECT_EQ(QuantizeValue(NAN, encoding), 7);
  EXPECT_EQ(QuantizeValue(INFINITY, encoding), 255);
  EXPECT_EQ(QuantizeValue(-INFINITY, encoding), 0);
  EXPECT_EQ(QuantizeValue(3e9F, EncodingOf(1, 0, DType::kInt32)), INT32_MAX);
}

TEST(Encoding, EmptyAndDenormalRangesGiveZeros) {
  for (const DType dtype : {DType::kUint8, DType::kInt8, DType::kInt32}) {
    for (const float max : {0.0F, 1e-40F}) {
      const Encoding encoding = EncodingOf({0, max}, dtype);
      EXPECT_TRUE(std::isfinite(1 / encoding.scale));
      EXPECT_EQ(QuantizeValue(5, encoding), 0);
      EXPECT_EQ(DequantizeValue(100, encoding), 0);
    }
  }
}

TEST(Encoding, TheWidestRangeHasAFiniteScale) {
  EXPECT_FLOAT_EQ(EncodingOf({-FLT_MAX, FLT_MAX}, DType::kUint8).scale, FLT_MAX / 127.5F);
}

TEST(Encoding, RefusesBadRangesScalesAndTypes) {
  EXPECT_THAT(ErrorOf([] { EncodingOf({3, -1}, DType::kInt8); }), Mentions("[3, -1]"));
  EXPECT_THAT(ErrorOf([] { EncodingOf({0, NAN}, DType::kInt8); }), Mentions("finite"));
  EXPECT_THAT(ErrorOf([] { EncodingOf({0, 1}, DType::kFloat32); }), Mentions("float32"));
  EXPECT_THAT(ErrorOf([] { EncodingOf(0, 0, DType::kInt8); }), Mentions("scale"));
  EXPECT_THAT(ErrorOf([] { EncodingOf(1, 128, DType::kInt8); }), Mentions("zero point", "127"));
}

}  // namespace
}  // namespace requant::test
