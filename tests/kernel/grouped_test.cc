// Products with weights in groups.

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "core/threads.h"
#include "kernel/grouped/product.h"

namespace requant::kernel {
namespace {

GroupedRows RandomGroups(const GroupShape& shape, GridForm form, bool are_extreme,
                         std::mt19937& random) {
  GroupedRows rows(shape);
  const uint32_t top = (1U << shape.bits) - 1;
  for (size_t i = 0; i < rows.codes.size(); ++i) {
    const bool is_even_row = i / shape.padded_cols() % 2 == 0;
    rows.codes[i] = static_cast<uint8_t>(are_extreme ? (is_even_row ? top : 0) : random() & top);
  }
  for (size_t i = 0; i < rows.scales.size(); ++i) {
    rows.scales[i] = form == GridForm::kCompact
                         ? static_cast<float>(16 + random() % 16) / 256
                         : std::uniform_real_distribution<float>(-0.1F, 0.1F)(random);
    if (form == GridForm::kScales) continue;
    rows.zero_points[i] = static_cast<float>(random() % 16 << (shape.bits - 4)) +
                          (form == GridForm::kFull ? 0.3F : 0);
  }
  return rows;
}

std::vector<float> GroupedResults(const GroupedKernel& kernel, const GroupedWeights& weights,
                                  const std::vector<float>& data, const float* bias = nullptr) {
  const int64_t rows = static_cast<int64_t>(data.size()) / weights.shape.cols;
  std::vector<float> out(rows * weights.shape.rows, NAN);
  const auto scratch = AllocateAligned(GroupedScratchBytes(weights.shape, rows));
  MultiplyGrouped(kernel, weights, bias, data.data(), rows, out.data(), scratch.get());
  return out;
}

std::vector<float> NormalValues(int64_t count, std::mt19937& random) {
  std::vector<float> values(count);
  for (float& value : values) value = std::normal_distribution<float>()(random);
  return values;
}

TEST(GroupedWeights, LieAsFilesHoldThem) {
  GroupedRows rows({18, 32, 4, 16});
  // Row 17 is the second of the second panel.
  rows.codes[17 * 32 + 9] = 3;
  rows.codes[17 * 32 + 13] = 12;
  rows.scales[17 * 2 + 1] = 0.75F;  // 0x3F400000
  rows.zero_points[17 * 2 + 1] = 5;
  const GroupedWeights weights = GroupedWeights::Pack(rows);
  ASSERT_EQ(weights.codes.shape(), Shape({2, 256}));
  ASSERT_EQ(weights.grids.shape(), Shape({2, 2, 16}));
  EXPECT_EQ(weights.codes.data<uint8_t>()[256 + 64 + 4 + 1], 0xC3);
  EXPECT_EQ(weights.grids.ToVector<int32_t>()[3 * 16 + 1], 0x7E85);

  rows.zero_points[17 * 2 + 1] = 5.5F;
  const std::vector<float> full = GroupedWeights::Pack(rows).grids.ToVector<float>();
  EXPECT_EQ(full[3 * 32 + 1], 0.75F);
  EXPECT_EQ(full[3 * 32 + 16 + 1], 5.5F);
}

TEST(GroupedWeights, UnpackToWhatWasPacked) {
  std::mt19937 random(1);
  for (const int bits : {4, 8}) {
    for (const GridForm form : {GridForm::kCompact, GridForm::kScales, GridForm::kFull}) {
      const GroupedRows rows = RandomGroups({19, 70, bits, 32}, form, false, random);
      const GroupedWeights weights = GroupedWeights::Pack(rows);
      EXPECT_EQ(weights.form, form);
      const GroupedRows again = weights.Unpack();
      EXPECT_EQ(again.codes, rows.codes);
      EXPECT_EQ(again.scales, rows.scales);
      EXPECT_EQ(again.zero_points, rows.zero_points);
    }
  }
}

TEST(GroupedProduct, IsExactForDataThatRoundsExactly) {
  std::mt19937 random(2);
  for (const int bits : {4, 8}) {
    const GroupShape shape{19, 70, bits, 64};
    const GroupedRows rows = RandomGroups(shape, GridForm::kCompact, false, random);
    std::vector<float> data(shape.cols);
    for (size_t i = 0; i < data.size(); ++i) {
      data[i] = i % 32 == 0 ? -127 : static_cast<float>(random() % 9) - 4;
    }
    const std::vector<float> bias(shape.rows, 0.5F);
    const std::vector<float> out =
        GroupedResults(reference::kGrouped, GroupedWeights::Pack(rows), data, bias.data());
    for (int64_t row = 0; row < shape.rows; ++row) {
      double expected = 0.5;
      for (int64_t col = 0; col < shape.cols; ++col) {
        const int64_t group = row * 2 + col / 64;
        expected += (rows.codes[row * 128 + col] - double{rows.zero_points[group]}) *
                    rows.scales[group] * data[col];
      }
      EXPECT_EQ(out[row], expected) << bits << " bits, row " << row;
    }
  }
}

TEST(GroupedProduct, RoundsTiesToEven) {
  GroupedRows rows({3, 16, 4, 16});
  rows.scales.assign(3, 1);
  rows.zero_points.assign(3, 0);
  for (size_t row = 0; row < 3; ++row) rows.codes[row * 17] = 1;
  std::vector<float> data{0.5F, 1.5F, -2.5F, 127};
  data.resize(16);
  EXPECT_EQ(GroupedResults(reference::kGrouped, GroupedWeights::Pack(rows), data),
            std::vector<float>({0, 2, -2}));
}

TEST(GroupedProduct, EveryKernelGivesThePlainOnesBits) {
  std::mt19937 random(3);
  for (const GroupShape& shape : std::vector<GroupShape>{{1, 1, 4, 16},
                                                         {17, 47, 4, 16},
                                                         {16, 64, 4, 32},
                                                         {33, 300, 4, 128},
                                                         {15, 257, 4, 256},
                                                         {17, 47, 8, 16},
                                                         {31, 96, 8, 32},
                                                         {16, 130, 8, 64}}) {
    for (const GridForm form : {GridForm::kCompact, GridForm::kScales, GridForm::kFull}) {
      for (const bool are_extreme : {false, true}) {
        const GroupedWeights weights =
            GroupedWeights::Pack(RandomGroups(shape, form, are_extreme, random));
        std::vector<float> data = NormalValues(6 * shape.cols, random);
        for (size_t i = 0; are_extreme && i < data.size(); ++i) {
          data[i] = i / shape.cols % 2 == 0 ? 3 : -3;
        }
        const std::vector<float> expected = [&] {
          const IsaOverride plain(Isa::kScalar);
          return GroupedResults(reference::kGrouped, weights, data);
        }();
        for (const GroupedKernel* kernel : GroupedKernels()) {
          if (!CpuHas(kernel->needs)) continue;
          EXPECT_EQ(GroupedResults(*kernel, weights, data), expected)
              << kernel->name << ", " << shape.bits << " bits, " << shape.cols << " columns";
        }
      }
    }
  }
}

TEST(GroupedProduct, ARowDependsOnNeitherOtherRowsNorThreads) {
  std::mt19937 random(4);
  const GroupShape shape{100, 96, 4, 32};
  const GroupedWeights weights =
      GroupedWeights::Pack(RandomGroups(shape, GridForm::kCompact, false, random));
  const std::vector<float> bias = NormalValues(shape.rows, random);
  const GroupedKernel& kernel = ChooseGroupedKernel(ActiveIsa());
  std::vector<float> data;
  std::vector<float> expected;
  for (int row = 0; row < 135; ++row) {
    const ThreadScope alone(1);
    const std::vector<float> values = NormalValues(shape.cols, random);
    const std::vector<float> out = GroupedResults(kernel, weights, values, bias.data());
    data.insert(data.end(), values.begin(), values.end());
    expected.insert(expected.end(), out.begin(), out.end());
  }
  const ThreadScope several(3);
  EXPECT_EQ(GroupedResults(kernel, weights, data, bias.data()), expected);
}

TEST(GroupedProduct, OnlyTheRowWithAValueThatIsNotFiniteIsLost) {
  std::mt19937 random(5);
  const GroupedWeights weights =
      GroupedWeights::Pack(RandomGroups({1, 32, 4, 32}, GridForm::kCompact, false, random));
  std::vector<float> data(128);
  data[3] = NAN;
  data[40] = -INFINITY;
  data[70] = 1e-42F;
  const std::vector<float> out = GroupedResults(ChooseGroupedKernel(ActiveIsa()), weights, data);
  EXPECT_TRUE(std::isnan(out[0]) && std::isnan(out[1]));
  EXPECT_EQ(out[2], 0);
  EXPECT_EQ(out[3], 0);
}

}  // namespace
}  // namespace requant::kernel
