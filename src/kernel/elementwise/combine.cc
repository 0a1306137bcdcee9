#include "kernel/elementwise/combine.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "kernel/isa.h"
#include "kernel/x86/round_sums.h"

namespace requant::kernel {
namespace {

// The arrays of the loop.
enum : size_t { kOut, kA, kAFactors, kB, kBFactors };

constexpr int64_t kStagedCols = 1024;

/// Room for part of a row, for an array whose elements do not lie side by side.
using Stage = std::array<uint32_t, kStagedCols>;

template <class T>
void CopyRow(const void* from, int64_t from_stride, void* to, int64_t to_stride, int64_t count) {
  const auto* source = static_cast<const T*>(from);
  auto* target = static_cast<T*>(to);
  if (from_stride == 0 && to_stride == 1) {
    std::fill_n(target, count, *source);
    return;
  }
  for (int64_t i = 0; i < count; ++i) target[i * to_stride] = source[i * from_stride];
}

auto RowCopier(DType dtype) {
  if (SizeOf(dtype) == sizeof(uint16_t)) return CopyRow<uint16_t>;
  return SizeOf(dtype) == 1 ? CopyRow<uint8_t> : CopyRow<uint32_t>;
}

void* ElementAt(void* data, DType dtype, int64_t offset) {
  if (data == nullptr) return nullptr;
  return static_cast<std::byte*>(data) + offset * static_cast<int64_t>(SizeOf(dtype));
}

Operand OperandAt(const Term& term, const Placement& data, const Placement& factors) {
  return {ElementAt(term.data.raw(), term.data.dtype(), data.offset),
          term.data.dtype(),
          data.row_stride,
          term.zero_point,
          static_cast<float*>(ElementAt(term.factors.raw(), DType::kFloat32, factors.offset)),
          factors.row_stride,
          factors.col_stride != 0};
}

bool DataIsApart(const Term& term, const Placement& data) {
  return term.data.has_data() && data.col_stride != 1;
}

bool FactorsAreApart(const Placement& factors) { return factors.col_stride > 1; }

/// Gathers what is apart of one row of an operand.
void Gather(Operand& operand, const Placement& data, const Placement& factors, int64_t cols,
            Stage& data_stage, Stage& factor_stage) {
  if (operand.data != nullptr && data.col_stride != 1) {
    RowCopier(operand.dtype)(operand.data, data.col_stride, data_stage.data(), 1, cols);
    operand.data = data_stage.data();
  }
  if (FactorsAreApart(factors)) {
    CopyRow<float>(operand.factors, factors.col_stride, factor_stage.data(), 1, cols);
    operand.factors = reinterpret_cast<const float*>(factor_stage.data());
  }
}

/// Goes through a block in pieces of rows that fit a Stage.
template <class Describe>
void CombineStaged(const BlockLoop::Block& block, const Describe& describe) {
  std::array<Stage, BlockLoop::kMaxArrays> stages;
  for (int64_t row = 0; row < block.rows; ++row) {
    for (int64_t col = 0; col < block.cols; col += kStagedCols) {
      BlockLoop::Block piece{1, std::min(kStagedCols, block.cols - col), block.at};
      for (Placement& at : piece.at) at.offset += row * at.row_stride + col * at.col_stride;
      Combination work = describe(piece);
      Gather(work.a, piece.at[kA], piece.at[kAFactors], piece.cols, stages[kA], stages[kAFactors]);
      Gather(work.b, piece.at[kB], piece.at[kBFactors], piece.cols, stages[kB], stages[kBFactors]);
      void* target = work.out.data;
      const int64_t stride = piece.at[kOut].col_stride;
      if (stride != 1) work.out.data = stages[kOut].data();
      CombineBlock(work);
      if (stride != 1) RowCopier(work.out.dtype)(work.out.data, 1, target, stride, piece.cols);
    }
  }
}

void CombineVectors(const Combination& block) {
#ifdef __x86_64__
  if (Includes(ActiveIsa(), Isa::kAvx2) && x86::TryRoundSums(block)) return;
#endif
  simd::CombineBlock(block);
}

/// The vector loops are at their best on rows of a multiple of this.
constexpr int64_t kWholeCols = 32;

/// How many short rows make a whole one, or 1 if they cannot be joined or are too few to repay it.
int64_t RowsToJoin(const Combination& block) {
  const auto is_dense = [&](const Operand& operand) {
    return (operand.data == nullptr || operand.row_stride == block.cols) &&
           operand.factor_row_stride == 0;
  };
  if (block.cols >= 2 * kWholeCols || block.out.row_stride != block.cols || !is_dense(block.a) ||
      !is_dense(block.b)) {
    return 1;
  }
  const int64_t rows = kWholeCols / std::gcd(block.cols, kWholeCols);
  return block.rows >= (block.cols < 8 ? 1 : 4) * rows ? rows : 1;
}

void CombineJoined(const Combination& block, int64_t joined) {
  Combination work = block;
  work.rows = block.rows / joined;
  work.cols = work.a.row_stride = work.b.row_stride = work.out.row_stride = block.cols * joined;
  std::array<std::array<float, 2 * kWholeCols * kWholeCols>, 2> repeated;
  for (int side = 0; side < 2; ++side) {
    Operand& operand = side == 0 ? work.a : work.b;
    if (!operand.factor_per_col) continue;
    for (int64_t i = 0; i < joined; ++i) {
      std::copy_n(operand.factors, block.cols, &repeated[side][i * block.cols]);
    }
    operand.factors = repeated[side].data();
  }
  CombineVectors(work);

  const int64_t done = work.rows * work.cols;
  work.rows = 1;
  work.cols = block.rows * block.cols - done;
  work.a.data = ElementAt(const_cast<void*>(work.a.data), work.a.dtype, done);
  work.b.data = ElementAt(const_cast<void*>(work.b.data), work.b.dtype, done);
  work.out.data = ElementAt(work.out.data, work.out.dtype, done);
  if (work.cols > 0) CombineVectors(work);
}

}  // namespace

void CombineBlock(const Combination& block) {
  if (ActiveIsa() == Isa::kScalar) return reference::CombineBlock(block);
  const int64_t joined = RowsToJoin(block);
  joined > 1 ? CombineJoined(block, joined) : CombineVectors(block);
}

void Combine(Formula formula, const Term& a, const Term& b, const Tensor& out,
             const Encoding& encoding) {
  Combine(formula, a, b, out.shape(), out.dtype(), {out.raw(), out.strides()}, encoding);
}

void Combine(Formula formula, const Term& a, const Term& b, const Shape& shape, DType dtype,
             const StridedData& out, const Encoding& encoding) {
  const auto describe = [&](const BlockLoop::Block& block) {
    const auto& at = block.at;
    return Combination{
        formula,
        block.rows,
        block.cols,
        OperandAt(a, at[kA], at[kAFactors]),
        OperandAt(b, at[kB], at[kBFactors]),
        {ElementAt(out.data, dtype, at[kOut].offset), dtype, at[kOut].row_stride, encoding}};
  };
  const int rank = shape.rank();
  const BlockLoop loop(
      shape, {out.strides, BroadcastStrides(a.data, rank), BroadcastStrides(a.factors, rank),
              BroadcastStrides(b.data, rank), BroadcastStrides(b.factors, rank)});
  loop.Run([&](const BlockLoop::Block& block) {
    const auto& at = block.at;
    if (at[kOut].col_stride != 1 || DataIsApart(a, at[kA]) || DataIsApart(b, at[kB]) ||
        FactorsAreApart(at[kAFactors]) || FactorsAreApart(at[kBFactors])) {
      CombineStaged(block, describe);
    } else {
      CombineBlock(describe(block));
    }
  });
}

}  // namespace requant::kernel
