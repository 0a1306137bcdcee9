#include "kernel/conv/epilogue.h"

#include <array>
#include <cmath>
#include <cstring>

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

void ScaleByRows(const RowScaling scaling, const SumBlock block, const Sink out) {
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

void Store(const SumBlock block, const Sink out) {
  constexpr int64_t kPiece = 16;  // With a constant size, a copy is no call.
  for (int64_t row = 0; row < block.rows; ++row) {
    const int32_t* from = block.sums + row * block.stride;
    int32_t* to = static_cast<int32_t*>(out.data) + row * out.row_stride;
    int64_t col = 0;
    for (; col + kPiece <= block.cols; col += kPiece) {
      std::memcpy(to + col, from + col, kPiece * sizeof(int32_t));
    }
    if (col < block.cols) std::copy(from + col, from + block.cols, to + col);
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

/// Closes the gaps between rows that fill no vector, so that CombineBlock can join them.
int64_t CloseUp(const SumBlock& block) {
  constexpr int64_t kLanes = 8;
  if (block.cols >= kLanes || block.stride < kLanes) return block.stride;
  for (int64_t row = 1; row < block.rows; ++row) {
    std::array<int32_t, kLanes> sums;
    std::memcpy(sums.data(), block.sums + row * block.stride, sizeof(sums));
    std::memcpy(block.sums + row * block.cols, sums.data(), sizeof(sums));
  }
  return block.cols;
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
    return Vectorized([&] { Store(block, target); });
  }

  const Operand sums{block.sums, DType::kInt32, CloseUp(block), 0, factors + block.first_col,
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
