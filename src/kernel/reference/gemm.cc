#include "kernel/matmul/micro_kernel.h"

namespace requant::kernel::reference {
namespace {

void MultiplyRow(const PanelProduct& product, int64_t row) {
  const auto* codes = reinterpret_cast<const int16_t*>(product.data + row * product.data_stride);
  // As words, which is how the 12-bit product writes them.
  const auto* pairs = reinterpret_cast<const uint32_t*>(product.panel);
  for (int64_t col = 0; col < kPanelCols; ++col) {
    auto sum = static_cast<uint32_t>(product.start[col]);
    for (int64_t step = 0; step < product.steps; ++step) {
      const uint32_t pair = pairs[step * kPanelCols + col];
      sum += codes[2 * step] * static_cast<int16_t>(pair);
      sum += codes[2 * step + 1] * static_cast<int16_t>(pair >> 16);
    }
    product.sums[row * product.sums_stride + col] = static_cast<int32_t>(sum);
  }
}

void Multiply(const PanelProduct& product, int64_t panels) {
  for (PanelProduct next = product; panels > 0; --panels, next.SkipPanels(1)) {
    for (int64_t row = 0; row < next.rows; ++row) MultiplyRow(next, row);
  }
}

}  // namespace

const MicroKernel kWidened{"scalar widened", Isa::kScalar, DType::kInt16, Multiply, 1};

}  // namespace requant::kernel::reference
