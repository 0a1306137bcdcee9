// Each micro-kernel of the table against sums that are worked out here. Those for VNNI and AMX also
// run with their instructions spelled out, as Intel's manual gives them, and so on every CPU.

#include "kernel/matmul/micro_kernel.h"

#include <cstring>

#include "core/threads.h"
#include "kernel/matmul/gemm_conv.h"
#include "kernel/x86/amx_tile.h"
#include "kernel/x86/vnni_tile.h"
#include "support/guarded.h"
#include "support/tensors.h"

namespace requant::test {
namespace {

using kernel::kPanelCols;
using kernel::MicroKernel;
using kernel::PanelProduct;

uint32_t DotOfFour(uint32_t data, uint32_t weights) {
  uint32_t sum = 0;
  for (int bit = 0; bit < 32; bit += 8) {
    sum += static_cast<uint8_t>(data >> bit) * static_cast<int8_t>(weights >> bit);
  }
  return sum;
}

template <class Lanes, int kPanels>
struct EmulatedVnni {
  using Vector = Lanes;
  static constexpr int kTilePanels = kPanels;

  static void Spread(int32_t four_bytes, Vector& spread) {
    spread = Vector{} + static_cast<uint32_t>(four_bytes);
  }
  static void Add(const Vector& data, const Vector& weights, Vector& sums) {
    for (size_t i = 0; i < sizeof(Vector) / 4; ++i) sums[i] += DotOfFour(data[i], weights[i]);
  }
  static void Multiply(const PanelProduct& product, int64_t panels) {
    kernel::x86::MultiplyWithVnni<EmulatedVnni>(product, panels);
  }
};
using EmulatedVnni256 = EmulatedVnni<uint32_t __attribute__((vector_size(32))), 1>;
using EmulatedVnni512 = EmulatedVnni<uint32_t __attribute__((vector_size(64))), 4>;

struct EmulatedAmx {
  static inline thread_local uint32_t tiles[8][16][16];

  template <int kTile>
  static void Load(const void* from, int64_t stride) {
    for (int64_t row = 0; row < 16; ++row) {
      std::memcpy(tiles[kTile][row], static_cast<const char*>(from) + row * stride, 64);
    }
  }
  template <int kTile>
  static void Store(void* to, int64_t stride) {
    for (int64_t row = 0; row < 16; ++row) {
      std::memcpy(static_cast<char*>(to) + row * stride, tiles[kTile][row], 64);
    }
  }
  template <int kSums, int kData, int kWeights>
  static void Add() {
    for (int i = 0; i < 16 * 16 * 16; ++i) {
      const int row = i / 256;
      const int step = i / 16 % 16;
      tiles[kSums][row][i % 16] +=
          DotOfFour(tiles[kData][row][step], tiles[kWeights][step][i % 16]);
    }
  }
  static void Multiply(const PanelProduct& product, int64_t panels) {
    if (product.rows < kernel::x86::kAmxRows) return EmulatedVnni512::Multiply(product, panels);
    kernel::x86::MultiplyWithAmx<EmulatedAmx>(product, panels);
  }
};

constexpr kernel::Isa kAnyCpu = kernel::Isa::kScalar;
const MicroKernel kEmulated[]{
    {"emulated avx_vnni", kAnyCpu, DType::kUint8, EmulatedVnni256::Multiply, 6},
    {"emulated avx512_vnni", kAnyCpu, DType::kUint8, EmulatedVnni512::Multiply, 6, 4},
    {"emulated amx", kAnyCpu, DType::kUint8, EmulatedAmx::Multiply, 32, 2, 16}};

/// Any weights, or else with each second one moved to where the kernel takes them.
kernel::Filter WeightsFor(const MicroKernel& micro, Random& random, int64_t cols, int64_t depth) {
  kernel::Filter filter{1, cols, 1, depth,
                        random.Codes(DType::kInt8, {cols * depth}).ToVector<int8_t>()};
  if (micro.suits == nullptr) return filter;
  for (int64_t i = 0; i < cols * depth; ++i) {
    if (i % depth % 2 == 0) continue;
    const int8_t first = filter.weights[i - 1];
    filter.weights[i] =
        static_cast<int8_t>(std::clamp(first + filter.weights[i], -128, 128) - first);
  }
  return filter;
}

struct Entry {
  const MicroKernel* micro;
};

void PrintTo(const Entry& entry, std::ostream* out) { *out << entry.micro->name; }

std::vector<Entry> RealAndEmulated() {
  std::vector<Entry> entries;
  for (const MicroKernel* real : kernel::MicroKernels()) entries.push_back({real});
  for (const MicroKernel& emulated : kEmulated) entries.push_back({&emulated});
  return entries;
}

class EachMicroKernel : public testing::TestWithParam<Entry> {};

TEST_P(EachMicroKernel, IsExactAtTheEdgesOfItsTile) {
  const MicroKernel& micro = *GetParam().micro;
  if (!kernel::CpuHas(micro.needs)) GTEST_SKIP() << "needs " << kernel::ToString(micro.needs);
  Random random(0);
  const int64_t tile_cols = micro.tile_panels * kPanelCols;
  const int64_t step = micro.step_multiple * kernel::kStepBytes;
  for (int64_t rows = 1; rows <= std::max<int64_t>(2 * micro.tile_rows, 8) + 1; ++rows) {
    for (const int64_t cols :
         {tile_cols - 1, 2 * tile_cols - kPanelCols + 1, rows == 1 ? 15 * kPanelCols - 1 : 1}) {
      const int64_t depth =
          random.Pick<int64_t>({1, step - 1, step, step + 1, 2 * step, 16, 36, 39});
      const kernel::Filter filter = WeightsFor(micro, random, cols, depth);
      const DType dtype = random.Pick({DType::kUint8, DType::kInt8});
      const int32_t zero_point = dtype == DType::kUint8 ? random.Pick({0, 7, 255}) : 0;
      const Tensor data = Guarded(random.Codes(dtype, {rows, depth}));
      std::vector<int32_t> bias(cols);
      for (int32_t& start : bias) start = static_cast<int32_t>(random.Int(-(1 << 30), 1 << 30));
      const std::vector<int32_t> codes = data.ToVector<int32_t>();
      std::vector<int32_t> expected;
      for (int64_t i = 0; i < rows * cols; ++i) {
        const int32_t* row = &codes[i / cols * depth];
        const int8_t* weights = filter.row(i % cols);
        int32_t sum = bias[i % cols];
        for (int64_t k = 0; k < depth; ++k) sum += (row[k] - zero_point) * weights[k];
        expected.push_back(sum);
      }

      const ThreadScope one_block(1);
      const auto conv = kernel::PackGemmConv(filter, micro);
      const kernel::Window window{1, {}, {}, {rows, rows}};
      const Tensor sums = Guarded(Tensor(DType::kInt32, {rows, cols}));
      kernel::Epilogue epilogue;
      epilogue.bias = bias.data();
      epilogue.out = {sums.raw(), DType::kInt32, cols, {}};
      conv->Run(window, {data.raw(), dtype, zero_point}, epilogue,
                AllocateAligned(conv->ScratchBytes(window)).get());

      ASSERT_EQ(sums.ToVector<int32_t>(), expected) << rows << " by " << depth << " by " << cols;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(All, EachMicroKernel, testing::ValuesIn(RealAndEmulated()));

TEST(MicroKernelTrial, IsLostWithOneWrongSumHoweverFast) {
  static std::vector<int32_t> known;
  MicroKernel holder = kernel::reference::kWidened;
  holder.multiply = [](const PanelProduct& product, int64_t panels) {
    kernel::reference::kWidened.multiply(product, panels);
    known.assign(product.sums, product.sums + product.rows * product.sums_stride);
  };
  MicroKernel cheat = holder;
  cheat.multiply = [](const PanelProduct& product, int64_t /*panels*/) {
    std::copy(known.begin(), known.end(), product.sums);
    if (!known.empty()) product.sums[known.size() - 1] ^= 1;
  };
  kernel::WinsTrial(cheat, holder);  // It learns the sums.
  EXPECT_FALSE(kernel::WinsTrial(cheat, holder));
}

TEST(MicroKernelTrial, IsAgainstAKernelWithTheSameLayout) {
  const std::vector<const MicroKernel*>& table = kernel::MicroKernels();
  EXPECT_FALSE(table.back()->is_on_trial);
  for (size_t i = 0; i + 1 < table.size(); ++i) {
    if (!table[i]->is_on_trial) continue;
    EXPECT_TRUE(kernel::Includes(table[i]->needs, table[i + 1]->needs));
    EXPECT_EQ(table[i]->data, table[i + 1]->data);
    EXPECT_EQ(table[i]->joined_steps, table[i + 1]->joined_steps);
  }
}

}  // namespace
}  // namespace requant::test
