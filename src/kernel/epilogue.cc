#include "kernel/epilogue.h"

#include <cmath>
#include <cstring>

namespace requant::kernel {
namespace {

void Coarsen(const CoarseChannel& coarse, const SumBlock& block) {
  const int64_t col = coarse.channel - block.first_col;
  if (col < 0 || col >= block.cols) return;
  for (int64_t row = 0; row < block.rows; ++row) {
    int32_t& sum = block.sums[row * block.stride + col];
    sum = static_cast<int32_t>(std::nearbyint(std::ldexp(sum, -coarse.shift))) + coarse.bias;
  }
}

int64_t ByteOffset(const SumBlock& block, int64_t row_stride, DType dtype) {
  return (block.first_row * row_stride + block.first_col) * static_cast<int64_t>(SizeOf(dtype));
}

}  // namespace

void Epilogue::Finish(const SumBlock& block) const {
  for (int64_t i = 0; i < coarse_count; ++i) Coarsen(coarse[i], block);

  Sink target = out;
  target.data = static_cast<std::byte*>(out.data) + ByteOffset(block, out.row_stride, out.dtype);
  if (factors == nullptr) {
    for (int64_t row = 0; row < block.rows; ++row) {
      std::memcpy(static_cast<int32_t*>(target.data) + row * out.row_stride,
                  block.sums + row * block.stride, block.cols * sizeof(int32_t));
    }
    return;
  }

  const Operand sums{block.sums, DType::kInt32, block.stride, 0, factors + block.first_col,
                     0,          true};
  Combination work{Formula::kScale, block.rows, block.cols, sums, {}, target};
  if (residual.data != nullptr) {
    work.formula = Formula::kAdd;
    work.b = residual;
    work.b.data = static_cast<const std::byte*>(residual.data) +
                  ByteOffset(block, residual.row_stride, residual.dtype);
    if (residual.factor_per_col) work.b.factors += block.first_col;
  }
  CombineBlock(work);
}

}  // namespace requant::kernel
