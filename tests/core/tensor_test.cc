#include "requant/tensor.h"

#include <cmath>

#include "core/strided.h"
#include "support/errors.h"
#include "support/tensors.h"

namespace requant::test {
namespace {

using testing::ElementsAre;

TEST(Tensor, ChannelsLastMovesAxisOneInMemoryOnly) {
  const Tensor last = Floats({0, 1, 2, 3, 4, 5}, Shape{1, 2, 3}).As(Layout::kChannelsLast);
  EXPECT_EQ(last.shape(), (Shape{1, 2, 3}));
  EXPECT_THAT(std::vector(last.data<float>(), last.data<float>() + 6),
              ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(Values(last), ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST(Tensor, ConvertingToIntegersTruncatesAndSaturates) {
  EXPECT_THAT(Values(Floats({-1.9, 1.9, 300, -300, NAN}).As(DType::kInt8)),
              ElementsAre(-1, 1, 127, -128, 0));
  const int64_t odd = (int64_t{1} << 60) + 1;
  EXPECT_THAT(Tensor({1}, std::vector{odd}).As(DType::kUint64).ToVector<int64_t>(),
              ElementsAre(odd));
}

TEST(Tensor, HalvesHaveTheBitsOfTheStandard) {
  const std::vector<double> values{1, -2, 65504, 0x1p-24, 0x1p-14, INFINITY};
  const Tensor halves = Of(DType::kFloat16, values);
  EXPECT_THAT(Values(Tensor::View(halves.raw(), DType::kUint16, halves.shape())),
              ElementsAre(0x3C00, 0xC000, 0x7BFF, 0x0001, 0x0400, 0x7C00));
  EXPECT_EQ(Values(halves), values);
  EXPECT_THAT(Values(Of(DType::kFloat16, {2049, 2051, 65520})), ElementsAre(2048, 2052, INFINITY));
  EXPECT_THAT(Values(Of(DType::kBfloat16, {257, 259})), ElementsAre(256, 260));
}

TEST(Tensor, RefusesAbsurdSizesAndWrongTypes) {
  EXPECT_THAT(ErrorOf([] { Shape{INT64_MAX, 2}.size(); }), Mentions("more elements"));
  EXPECT_THAT(ErrorOf([] {
                Tensor(DType::kFloat32, {1 << 22, 1 << 22});
              }),
              Mentions("cannot allocate"));
  EXPECT_THAT(ErrorOf([] { Shape::Filled(9, 1); }), Mentions("8 axes"));
  EXPECT_THAT(ErrorOf([] { Floats({1}).data<int8_t>(); }), Mentions("float32", "int8"));
}

template <class T>
void ExpectTransposed(int64_t channels, int64_t pixels) {
  std::vector<T> values(channels * pixels);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<T>(i % 251);
  const Tensor last = Tensor({1, channels, pixels}, values).As(Layout::kChannelsLast);
  for (int64_t i = 0; i < channels * pixels; ++i) {
    ASSERT_EQ(last.data<T>()[i], values[i % channels * pixels + i / channels]);
  }
}

TEST(Copy, TransposesElementsOfSeveralSizes) {
  for (const int64_t channels : {2, 3, 4, 16, 19}) {
    for (const int64_t pixels : {3, 16, 37}) {
      ExpectTransposed<uint8_t>(channels, pixels);
      ExpectTransposed<float>(channels, pixels);
      ExpectTransposed<int64_t>(channels, pixels);
    }
  }
}

TEST(Copy, BroadcastsAcrossBlocksAndLayouts) {
  const Tensor row = Evenly(0, 19999, 20000);
  const Tensor out(DType::kFloat32, {2, 3, 20000}, Layout::kChannelsLast);
  Copy(row, out);
  const std::vector<double> values = Values(out);
  for (size_t i = 0; i < values.size(); ++i) ASSERT_EQ(values[i], i % 20000) << i;
}

}  // namespace
}  // namespace requant::test
