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

void ScaleToFloats(const FloatScaling scaling, const SumBlock block, int64_t channels,
                   const Sink out) {
  const int32_t* weight_sums = scaling.weight_sums + block.first_col;
  const float* weight_scales = scaling.weight_scales + block.first_col;
  const float* bias = scaling.bias + block.first_col;
  for (int64_t row = 0; row < block.rows; ++row) {
    const Encoding& encoding = scaling.encodings[(block.first_row + row) * scaling.row_step];
    const int32_t zero_point = encoding.zero_point;
    const float step = StepOf(encoding);
    const int32_t* sums = block.sums + row * block.stride;
    float* __restrict values = static_cast<float*>(out.data) + row * out.row_stride;
    const auto scale = [&](const auto& sum_at) {
      for (int64_t col = 0; col < block.cols; ++col) {
        values[col] = static_cast<float>(sum_at(col)) * (step * weight_scales[col]) + bias[col];
      }
    };
    if (scaling.high_sums != nullptr) {
      const int32_t* high =
          scaling.high_sums + (block.first_row + row) * channels + block.first_col;
      scale([&](int64_t col) { return 256.0 * high[col] + sums[col]; });
    } else if (zero_point == 0) {
      scale([&](int64_t col) { return sums[col]; });
    } else {
      scale([&](int64_t col) { return sums[col] - zero_point * weight_sums[col]; });
    }
  }
}

void ScaleColumns(float* __restrict values, int64_t rows, int64_t cols, const float* factors) {
  for (int64_t row = 0; row < rows; ++row, values += cols) {
    for (int64_t col = 0; col < cols; ++col) values[col] *= factors[col];
  }
}

template <class T>
void CopyRows(const T* values, int64_t stride, const SumBlock block, const Sink out) {
  constexpr int64_t kPiece = 16;  // With a constant size, a copy is no call.
  for (int64_t row = 0; row < block.rows; ++row) {
    const T* from = values + row * stride;
    T* to = static_cast<T*>(out.data) + row * out.row_stride;
    int64_t col = 0;
    for (; col + kPiece <= block.cols; col += kPiece) {
      std::memcpy(to + col, from + col, kPiece * sizeof(T));
    }
    if (col < block.cols) std::copy(from + col, from + block.cols, to + col);
  }
}

int64_t ByteOffset(const SumBlock& block, int64_t row_stride, DType dtype) {
  return (block.first_row * row_stride + block.first_col) * static_cast<int64_t>(SizeOf(dtype));
}

Sink PartOf(Sink whole, const SumBlock& block) {
  whole.data =
      static_cast<std::byte*>(whole.data) + ByteOffset(block, whole.row_stride, whole.dtype);
  return whole;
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

  then != nullptr ? ScaleAndGoOn(block) : Scale(block, PartOf(out, block));
}

void Epilogue::ScaleAndGoOn(const SumBlock& block) const {
  // The floats lie side by side and stay in the first-level cache, whatever the block's shape.
  constexpr int64_t kMostValues = 1024;
  alignas(64) std::array<float, kMostValues> values;
  for (int64_t col = 0; col < block.cols; col += kMostValues) {
    const int64_t cols = std::min(kMostValues, block.cols - col);
    for (int64_t row = 0; row < block.rows; row += kMostValues / cols) {
      const int64_t rows = std::min(kMostValues / cols, block.rows - row);
      const SumBlock part{block.sums + row * block.stride + col,
                          block.stride,
                          block.first_row + row,
                          rows,
                          block.first_col + col,
                          cols};
      const Sink target = PartOf(out, part);
      Scale(part, {values.data(), DType::kFloat32, cols, {}});
      if (out.dtype == DType::kFloat32 && cols == out.row_stride && !then->steps().empty()) {
        then->Apply(values.data(), rows * cols, static_cast<float*>(target.data));
        continue;
      }
      then->Apply(values.data(), rows * cols, values.data());
      if (out.dtype == DType::kFloat32) {
        Vectorized([&] { CopyRows(values.data(), cols, part, target); });
      } else {
        if (gains != nullptr)
          Vectorized([&] { ScaleColumns(values.data(), rows, cols, gains + part.first_col); });
        const Operand floats{values.data(), DType::kFloat32, cols, 0, &out.encoding.scale};
        CombineBlock({Formula::kQuantize, rows, cols, floats, {}, target});
      }
    }
  }
}

void Epilogue::Scale(const SumBlock& block, const Sink& target) const {
  if (scaling != nullptr) {
    const bool is_plain = ActiveIsa() == Isa::kScalar || scaling->high_sums != nullptr;
    const int64_t done = is_plain ? 0 : simd::ScaleSums(*scaling, block, target);
    if (done == block.cols) return;
    const SumBlock rest{block.sums + done, block.stride,           block.first_row,
                        block.rows,        block.first_col + done, block.cols - done};
    const Sink rest_out{
        static_cast<float*>(target.data) + done, target.dtype, target.row_stride, {}};
    return Vectorized([&] { ScaleToFloats(*scaling, rest, out.row_stride, rest_out); });
  }
  if (factors == nullptr) {
    return Vectorized([&] { CopyRows(block.sums, block.stride, block, target); });
  }

  // Closing up a part of a block could overwrite its neighbours.
  SumBlock dense = block;
  if (then == nullptr) dense.stride = CloseUp(block);
  Combination work = CombinationOf(dense);
  work.out = target;
  CombineBlock(work);
}

Combination Epilogue::CombinationOf(const SumBlock& block) const {
  const Operand sums{block.sums, DType::kInt32, block.stride, 0, factors + block.first_col,
                     0,          true};
  Combination work{Formula::kScale, block.rows, block.cols, sums, {}, PartOf(out, block)};
  if (residual.data != nullptr) {
    work.formula = Formula::kAdd;
    work.b = residual;
    work.b.data = static_cast<const std::byte*>(residual.data) +
                  ByteOffset(block, residual.row_stride, residual.dtype);
    if (residual.factor_per_col) work.b.factors += block.first_col;
  }
  return work;
}

}  // namespace requant::kernel
