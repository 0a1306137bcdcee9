#pragma once

// The arithmetic between codes. One kernel quantizes, dequantizes, requantizes, adds and
// multiplies, and is also the epilogue of every convolution: so fusing cannot change an integer.

#include <cstdint>

#include "core/encoding.h"
#include "core/strided.h"
#include "requant/tensor.h"

namespace requant::kernel {

/// With a and b the codes less their zero points, as float32, and fa and fb their factors:
enum class Formula {
  kQuantize,  ///< a / fa, where a is float32 data.
  kScale,     ///< a * fa
  kAdd,       ///< a * fa + b * fb
  kMultiply,  ///< (a * b) * fa
  kShift,     ///< a * fa + fb, where b has no data.
  kLeaky,     ///< a * (a < 0 ? fb : fa), where b has no data.
};

/// Rows of elements that lie side by side. Strides count elements.
struct Operand {
  const void* data = nullptr;
  DType dtype = DType::kUint8;
  int64_t row_stride = 0;
  int32_t zero_point = 0;
  const float* factors = nullptr;
  int64_t factor_row_stride = 0;
  bool factor_per_col = false;  ///< Otherwise a row has one factor.
};

/// Float32 takes a result as it is. The other types take RoundToCode of it.
struct Sink {
  void* data = nullptr;
  DType dtype = DType::kUint8;
  int64_t row_stride = 0;
  Encoding encoding;
};

/// The output may be the very memory of an operand of the same element size.
struct Combination {
  Formula formula = Formula::kScale;
  int64_t rows = 0;
  int64_t cols = 0;
  Operand a;
  Operand b;
  Sink out;
};

/// On the calling thread, with the active instruction set.
void CombineBlock(const Combination& block);

/// An operand of any layout. Its data and its float32 factors both broadcast against the output.
struct Term {
  Tensor data;
  int32_t zero_point = 0;
  Tensor factors;
};

/// A view of one factor, for a Term.
inline Tensor OneFactor(float& factor) { return Tensor::View(&factor, DType::kFloat32, {}); }

/// On all threads.
void Combine(Formula formula, const Term& a, const Term& b, const Tensor& out,
             const Encoding& encoding);
/// The same, into a part of a larger tensor.
void Combine(Formula formula, const Term& a, const Term& b, const Shape& shape, DType dtype,
             const StridedData& out, const Encoding& encoding);

namespace reference {
void CombineBlock(const Combination& block);
}
namespace simd {
void CombineBlock(const Combination& block);
}

}  // namespace requant::kernel
