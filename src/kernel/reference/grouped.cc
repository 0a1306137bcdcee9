// The plain product with weights in groups, to which the fast ones are held.

#include <vector>

#include "kernel/grouped/product.h"

namespace requant::kernel::reference {
namespace {

void MultiplyGroupsPlainly(const GroupedPanel& panel) {
  const GroupShape& shape = panel.weights.shape;
  const int64_t cols = shape.padded_cols();
  const int64_t size = DataBlockSize(shape);
  std::vector<uint8_t> codes(cols);
  for (int64_t lane = 0; lane < kGroupPanelRows; ++lane) {
    const int64_t channel = panel.index * kGroupPanelRows + lane;
    panel.weights.CodesOfRow(channel, codes.data());
    for (int64_t row = 0; row < panel.rows; ++row) {
      float sum = 0;
      for (int64_t first = 0; first < cols; first += size) {
        int32_t dot = 0;
        for (int64_t col = first; col < first + size; ++col) {
          dot += codes[col] * panel.data[row * cols + col];
        }
        const GroupedWeights::Grid grid = panel.weights.GridAt(channel, first / shape.group);
        const DataBlock& block = panel.blocks[(row * cols + first) / size];
        sum += (static_cast<float>(dot) - grid.zero_point * block.sum) * (grid.scale * block.step);
      }
      panel.sums[row * kGroupPanelRows + lane] = sum;
    }
  }
}

}  // namespace

const GroupedKernel kGrouped{"plain", Isa::kScalar, MultiplyGroupsPlainly};

}  // namespace requant::kernel::reference
