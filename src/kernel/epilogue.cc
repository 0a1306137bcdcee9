#include "kernel/epilogue.h"

#include <cmath>
#include <cstring>

#include "kernel/avx2/convolutions.h"
#include "kernel/vectorized.h"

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

void ScaleByRows(const RowScaling& scaling, const SumBlock& block, const Sink& out) {
  const int32_t* weight_sums = scaling.weight_sums + block.first_col;
  const float* weight_scales = scaling.weight_scales + block.first_col;
  const float* bias = scaling.bias + block.first_col;
  for (int64_t row = 0; row < block.rows; ++row) {
    const int32_t zero_point = scaling.rows[block.first_row + row].zero_point;
    const float step = StepOf(scaling.rows[block.first_row + row]);
    const int32_t* sums = block.sums + row * block.stride;
    float* __restrict values = static_cast<float*>(out.data) + row * out.row_stride;
    for (int64_t col = 0; col < block.cols; ++col) {
      const auto sum = static_cast<float>(sums[col] - zero_point * weight_sums[col]);
      values[col] = sum * (step * weight_scales[col]) + bias[col];
    }
  }
}

int64_t ByteOffset(const SumBlock& block, int64_t row_stride, DType dtype) {
  return (block.first_row * row_stride + block.first_col) * static_cast<int64_t>(SizeOf(dtype));
}

void PrefetchRows(const SumBlock& block, const void* data, int64_t row_stride, DType dtype) {
  constexpr int64_t kLineBytes = 64;
  const auto element_bytes = static_cast<int64_t>(SizeOf(dtype));
  const std::byte* row = static_cast<const std::byte*>(data) + ByteOffset(block, row_stride, dtype);
  for (int64_t left = block.rows; left > 0; --left, row += row_stride * element_bytes) {
    for (int64_t byte = 0; byte < block.cols * element_bytes; byte += kLineBytes) {
      __builtin_prefetch(row + byte, 0, 2);
      // GCC takes a loop of nothing but prefetches for one without effect.
      asm volatile("");
    }
  }
}

}  // namespace

void Epilogue::Prefetch(const SumBlock& block) const {
  PrefetchRows(block, out.data, out.row_stride, out.dtype);
  if (residual.data != nullptr && residual.data != out.data) {
    PrefetchRows(block, residual.data, residual.row_stride, residual.dtype);
  }
}

void Epilogue::Finish(const SumBlock& block) const {
  for (int64_t i = 0; i < coarse_count; ++i) Coarsen(coarse[i], block);

  Sink target = out;
  target.data = static_cast<std::byte*>(out.data) + ByteOffset(block, out.row_stride, out.dtype);
  if (by_rows != nullptr) return Vectorized([&] { ScaleByRows(*by_rows, block, target); });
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
#ifdef __x86_64__
  if (ActiveIsa() >= Isa::kAvx2 && avx2::TryRoundSums(work)) return;
#endif
  CombineBlock(work);
}

}  // namespace requant::kernel
