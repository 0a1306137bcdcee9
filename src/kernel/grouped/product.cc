#include "kernel/grouped/product.h"

#include <array>
#include <cfloat>
#include <cmath>

#include "core/tasks.h"
#include "kernel/vectorized.h"

namespace requant::kernel {
namespace {

/// So many rows of data stay in the cache while the panels pass.
constexpr int64_t kRowsOfTask = 64;
/// A task is long enough for its thread to read a stream, and to outweigh taking it.
constexpr int64_t kBytesOfTask = 32768;

/// Rounds to the nearest code, and ties to even.
template <int kSize>
DataBlock RoundBlock(const float* __restrict values, int8_t* __restrict codes) {
  // As integers, sizes keep their order, and NaN is the largest.
  int32_t peak_bits = 0;
#pragma GCC unroll 1
  for (int i = 0; i < kSize; ++i) {
    peak_bits = std::max(peak_bits, BitCast<int32_t>(values[i]) & INT32_MAX);
  }
  const auto peak = BitCast<float>(peak_bits);
  if (!std::isfinite(peak) || peak < INT8_MAX * FLT_MIN) {
    std::fill_n(codes, kSize, 0);
    return {std::isfinite(peak) ? 0 : NAN, 0};
  }
  // Adding it leaves the nearest whole number in the last bits.
  constexpr float kRounder = 0x1.8p23F;
  const float factor = INT8_MAX / peak;
  int32_t sum = 0;
#pragma GCC unroll 1
  for (int i = 0; i < kSize; ++i) {
    const int32_t code =
        BitCast<int32_t>(values[i] * factor + kRounder) - BitCast<int32_t>(kRounder);
    codes[i] = static_cast<int8_t>(code);
    sum += code;
  }
  return {peak / INT8_MAX, static_cast<float>(sum)};
}

template <int kSize>
void RoundBlocks(const float* values, int64_t cols, int64_t padded_cols, int8_t* codes,
                 DataBlock* blocks) {
  Vectorized([=] {
    int64_t first = 0;
    for (; first + kSize <= cols; first += kSize) {
      blocks[first / kSize] = RoundBlock<kSize>(values + first, codes + first);
    }
    for (; first < padded_cols; first += kSize) {
      std::array<float, kSize> rest{};
      if (first < cols) std::copy(values + first, values + cols, rest.begin());
      blocks[first / kSize] = RoundBlock<kSize>(rest.data(), codes + first);
    }
  });
}

/// Writes the results of a panel that has `width` rows.
void StoreSums(const float* __restrict sums, const float* __restrict bias, int64_t width,
               float* __restrict out) {
  for (int64_t i = 0; i < width; ++i) out[i] = bias != nullptr ? sums[i] + bias[i] : sums[i];
}

}  // namespace

const std::vector<const GroupedKernel*>& GroupedKernels() {
  // Never freed, since threads may still multiply while the process ends.
  static const auto& table = *new std::vector {
#if defined(__x86_64__)
    &x86::kGroupedAvx512Vnni, &x86::kGroupedAvxVnni, &x86::kGroupedAvx2,
#elif defined(__aarch64__)
    &arm::kGroupedDotProduct,
#endif
        &simd::kGrouped, &reference::kGrouped,
  };
  return table;
}

const GroupedKernel& ChooseGroupedKernel(Isa isa) {
  return **std::find_if(GroupedKernels().begin(), GroupedKernels().end(),
                        [&](const GroupedKernel* kernel) { return Includes(isa, kernel->needs); });
}

size_t GroupedScratchBytes(const GroupShape& shape, int64_t rows) {
  const int64_t values = rows * shape.padded_cols();
  return Aligned(values) + Aligned(values / DataBlockSize(shape) * sizeof(DataBlock));
}

void MultiplyGrouped(const GroupedKernel& kernel, const GroupedWeights& weights, const float* bias,
                     const float* in, int64_t rows, float* out, std::byte* scratch) {
  if (rows == 0) return;
  const GroupShape& shape = weights.shape;
  const int64_t cols = shape.padded_cols();
  const int64_t row_blocks = cols / DataBlockSize(shape);
  auto* codes = reinterpret_cast<int8_t*>(scratch);
  auto* blocks = reinterpret_cast<DataBlock*>(scratch + Aligned(rows * cols));
  const auto round_row = DataBlockSize(shape) == 16 ? RoundBlocks<16> : RoundBlocks<32>;
  ParallelFor(rows, GrainFor(cols), [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) {
      round_row(in + row * shape.cols, shape.cols, cols, codes + row * cols,
                blocks + row * row_blocks);
    }
  });

  const int64_t panels = shape.panels();
  const int64_t task_panels =
      CeilDiv(kBytesOfTask, shape.panel_bytes() * CeilDiv<int64_t>(std::min(rows, kRowsOfTask), 8));
  const int64_t strips = CeilDiv(panels, task_panels);
  const auto run_task = [&](int64_t task) {
    alignas(kAlignment) std::array<float, kRowsOfTask * kGroupPanelRows> sums;
    const int64_t first_row = task / strips * kRowsOfTask;
    const int64_t count = std::min(kRowsOfTask, rows - first_row);
    const int64_t first_panel = task % strips * task_panels;
    for (int64_t panel = first_panel; panel < std::min(first_panel + task_panels, panels);
         ++panel) {
      kernel.multiply({weights, panel, count, codes + first_row * cols,
                       blocks + first_row * row_blocks, sums.data()});
      const int64_t first = panel * kGroupPanelRows;
      for (int64_t row = 0; row < count; ++row) {
        StoreSums(&sums[row * kGroupPanelRows], bias != nullptr ? bias + first : nullptr,
                  std::min(kGroupPanelRows, shape.rows - first),
                  out + (first_row + row) * shape.rows + first);
      }
    }
  };
  ShareTasks(strips * CeilDiv(rows, kRowsOfTask), 1, [&](int /*worker*/) { return run_task; });
}

}  // namespace requant::kernel
