#include "kernel/matmul/weight_pages.h"

#include <gtest/gtest.h>

#include <vector>

namespace requant::test {
namespace {

TEST(WeightPages, ServeOnlyLargeModelsAndOutlastTheirScope) {
  std::vector<std::shared_ptr<std::byte>> weights;
  {
    const kernel::WeightPages few(1000);
    weights.push_back(kernel::WeightPages::Allocate(100));
    EXPECT_FALSE(few.is_used());
  }
  constexpr size_t kBytes = (size_t{3} << 20) + 1;
  {
    const kernel::WeightPages many(size_t{100} << 20);
    for (int layer = 1; layer < 30; ++layer) {
      weights.push_back(kernel::WeightPages::Allocate(kBytes));
      weights[layer].get()[0] = weights[layer].get()[kBytes - 1] = static_cast<std::byte>(layer);
    }
    EXPECT_TRUE(many.is_used());
  }
  EXPECT_EQ(weights[2].get() - weights[1].get(), static_cast<ptrdiff_t>(kBytes + 63));
  for (int layer = 1; layer < 30; ++layer) {
    EXPECT_EQ(weights[layer].get()[0], static_cast<std::byte>(layer));
    EXPECT_EQ(weights[layer].get()[kBytes - 1], static_cast<std::byte>(layer));
  }
}

}  // namespace
}  // namespace requant::test
