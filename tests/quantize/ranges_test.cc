#include "quantize/ranges/choose_range.h"
#include "support/errors.h"
#include "support/network.h"

namespace requant::test {
namespace {

using Method = CalibrationMethod;

Histogram Seen(const std::vector<Tensor>& batches) {
  Histogram histogram;
  for (const Tensor& batch : batches) histogram.Add(batch);
  return histogram;
}

std::vector<int64_t> Counts(const Histogram& histogram) {
  std::vector<int64_t> counts;
  for (int64_t bin = -Histogram::kBins; bin < Histogram::kBins; ++bin) {
    counts.push_back(histogram.count(bin));
  }
  return counts;
}

TEST(Histogram, BinsAreAPowerOfTwoWideAndHoldNoZeros) {
  const Histogram histogram = Seen({Floats({0, 0.5, 3000, -0.5, -2.5, NAN})});
  EXPECT_EQ(histogram.bin_width(), 1);
  for (const int64_t bin : {0, 3000, -1, -3}) EXPECT_EQ(histogram.count(bin), 1) << bin;
  EXPECT_EQ(histogram.finite_count(), 5);
  EXPECT_EQ(histogram.other_count(), 1);
}

TEST(Histogram, IsTheSameHoweverTheDataIsSplitAndOrdered) {
  Random random(1);
  const Tensor tiny = random.Normal({500}, 1e-30F);
  const Tensor small = random.Normal({150000}, 0.1F);
  const Tensor large = random.Normal({500}, 50);
  const Histogram growing = Seen({tiny, small, large});
  EXPECT_EQ(Counts(Seen({large, tiny, small})), Counts(growing));
  Histogram merged = Seen({small});
  merged.Merge(Seen({large}));
  merged.Merge(Seen({tiny}));
  EXPECT_EQ(Counts(merged), Counts(growing));
  EXPECT_EQ(merged.extremes(), growing.extremes());
}

TEST(ChooseRange, NaiveKeepsEarlierExtremes) {
  const Tensor low = Floats({-7, 0, 1});
  const Tensor high = Floats({0, 1, 2, 3, 4});
  EXPECT_EQ(ChooseRange(Seen({low, high}), Method::kNaive), (Range{-7, 4}));
  EXPECT_EQ(ChooseRange(Seen({high, low}), Method::kNaive), (Range{-7, 4}));
  EXPECT_EQ(ChooseRange(Seen({Floats({0, 1e-40}), Floats({0, 1})}), Method::kNaive), (Range{0, 1}));
}

TEST(ChooseRange, NoMethodCutsSparseOrEvenData) {
  std::vector<double> sparse(1000, 0);
  std::fill_n(sparse.begin(), 10, 1);
  const Histogram even = Seen({Evenly(-4, 1, 1000000)});
  const Histogram positive = Seen({Evenly(0, 1, 1000000)});
  for (const Method method : kCalibratedMethods) {
    EXPECT_NEAR(ChooseRange(Seen({Floats(std::vector(1000, 2.0))}), method).max, 2, 1e-3);
    EXPECT_NEAR(ChooseRange(Seen({Floats(sparse)}), method).max, 1, 1e-3);
    EXPECT_GT(ChooseRange(positive, method).max, 0.95);
    EXPECT_EQ(ChooseRange(positive, method).min, 0);
    EXPECT_LT(ChooseRange(even, method).min, -3.9);
  }
}

TEST(ChooseRange, AllButNaiveGiveUpARareOutlier) {
  const Histogram histogram = Seen({Evenly(-1, 1, 2000000), Floats({30})});
  EXPECT_EQ(ChooseRange(histogram, Method::kNaive).max, 30);
  EXPECT_NEAR(ChooseRange(histogram, Method::kPercentile).max, 1, 0.02);
  EXPECT_LT(ChooseRange(histogram, Method::kEntropy).max, 10);
  // The least of 2e6 * ((t + 1) / 255)^2 / 12 + (30 - t)^2 is at t = 7.7.
  EXPECT_NEAR(ChooseRange(histogram, Method::kMse).max, 7.7, 0.3);
}

}  // namespace
}  // namespace requant::test
