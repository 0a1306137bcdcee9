#include "kernel/elementwise/combine.h"

#include "kernel/reference/codes.h"

namespace requant::kernel::reference {
namespace {

float ValueAt(const Operand& operand, int64_t row, int64_t col) {
  const int64_t index = row * operand.row_stride + col;
  if (operand.dtype == DType::kFloat32) return static_cast<const float*>(operand.data)[index];
  return static_cast<float>(int64_t{LoadCode(operand.data, operand.dtype, index)} -
                            operand.zero_point);
}

float FactorAt(const Operand& operand, int64_t row, int64_t col) {
  return operand.factors[row * operand.factor_row_stride + (operand.factor_per_col ? col : 0)];
}

float ResultAt(const Combination& block, int64_t row, int64_t col) {
  const float a = ValueAt(block.a, row, col);
  const float fa = FactorAt(block.a, row, col);
  switch (block.formula) {
    case Formula::kQuantize:
      return a / fa;
    case Formula::kAdd:
      return a * fa + ValueAt(block.b, row, col) * FactorAt(block.b, row, col);
    case Formula::kMultiply:
      return (a * ValueAt(block.b, row, col)) * fa;
    case Formula::kShift:
      return a * fa + FactorAt(block.b, row, col);
    case Formula::kLeaky:
      return a * (a < 0 ? FactorAt(block.b, row, col) : fa);
    case Formula::kScale:
      break;
  }
  return a * fa;
}

}  // namespace

void CombineBlock(const Combination& block) {
  const Sink& out = block.out;
  for (int64_t row = 0; row < block.rows; ++row) {
    for (int64_t col = 0; col < block.cols; ++col) {
      const float result = ResultAt(block, row, col);
      const int64_t index = row * out.row_stride + col;
      if (out.dtype == DType::kFloat32) {
        static_cast<float*>(out.data)[index] = result;
      } else {
        StoreCode(out.data, out.dtype, index, RoundToCode(result, out.encoding));
      }
    }
  }
}

}  // namespace requant::kernel::reference
