#include "kernel/elementwise/combine.h"

#include "kernel/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernel/simd/combine.cc"
#include <hwy/foreach_target.h>
// Highway's headers must come in this order.
#include <hwy/highway.h>

#include "kernel/simd/byte_pairs-inl.h"
#include "kernel/simd/sinks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace requant::kernel::simd {
namespace HWY_NAMESPACE {
namespace {

// Each source loads codes less their zero point, as floats.

class ByteSource {
 public:
  explicit ByteSource(const Operand& operand)
      : data_(static_cast<const uint8_t*>(operand.data)),
        flip_(operand.dtype == DType::kInt8 ? 128 : 0),
        offset_(0x1p23F + static_cast<float>(operand.zero_point + static_cast<int32_t>(flip_))) {}

  template <class D>
  HWY_INLINE auto Load(D d, int64_t index) const {
    const hn::RebindToUnsigned<D> du;
    const auto codes = hn::PromoteTo(du, hn::LoadU(hn::Rebind<uint8_t, D>(), data_ + index));
    // One XOR makes int8 unsigned, and puts the byte into the fraction of the float 2^23.
    const auto biased = hn::Xor(codes, hn::Set(du, 0x4B000000U | flip_));
    return hn::Sub(hn::BitCast(d, biased), hn::Set(d, offset_));
  }

 private:
  const uint8_t* data_;
  uint32_t flip_;
  float offset_;
};

/// For a zero point of 0.
class Int32Source {
 public:
  explicit Int32Source(const Operand& operand) : data_(static_cast<const int32_t*>(operand.data)) {}

  template <class D>
  HWY_INLINE auto Load(D d, int64_t index) const {
    return hn::ConvertTo(d, hn::LoadU(hn::RebindToSigned<D>(), data_ + index));
  }

 private:
  const int32_t* data_;
};

/// For any zero point. The difference may need 33 bits, so it is taken in two exact halves.
class OffsetInt32Source {
 public:
  explicit OffsetInt32Source(const Operand& operand)
      : data_(static_cast<const int32_t*>(operand.data)), zero_point_(operand.zero_point) {}

  template <class D>
  HWY_INLINE auto Load(D d, int64_t index) const {
    const hn::RebindToSigned<D> di;
    const auto codes = hn::LoadU(di, data_ + index);
    const auto upper = hn::Sub(hn::ShiftRight<16>(codes), hn::Set(di, zero_point_ >> 16));
    const auto lower =
        hn::Sub(hn::And(codes, hn::Set(di, 0xFFFF)), hn::Set(di, zero_point_ & 0xFFFF));
    return hn::Add(hn::Mul(hn::ConvertTo(d, upper), hn::Set(d, 0x1p16F)), hn::ConvertTo(d, lower));
  }

 private:
  const int32_t* data_;
  int32_t zero_point_;
};

class FloatSource {
 public:
  explicit FloatSource(const Operand& operand) : data_(static_cast<const float*>(operand.data)) {}

  template <class D>
  HWY_INLINE auto Load(D d, int64_t index) const {
    const auto values = hn::LoadU(d, data_ + index);
    return hn::IfThenZeroElse(hn::IsNaN(values), values);
  }

 private:
  const float* data_;
};

/// The factors of one row. A single one is spread over a vector, so that both cases are one load.
class RowFactors {
 public:
  using Spread = std::array<float, 4 * HWY_MAX_BYTES / sizeof(float)>;

  HWY_INLINE RowFactors(const Operand& operand, int64_t row, Spread& spread)
      : factors_(operand.factor_per_col ? operand.factors + row * operand.factor_row_stride
                                        : spread.data()),
        col_mask_(operand.factor_per_col ? -1 : 0) {
    if (operand.factors == nullptr || operand.factor_per_col) return;
    if (row == 0 || operand.factor_row_stride != 0) {
      spread.fill(operand.factors[row * operand.factor_row_stride]);
    }
  }

  /// Up to four vectors may be loaded from here on.
  HWY_INLINE const float* At(int64_t col) const { return factors_ + (col & col_mask_); }

 private:
  const float* factors_;
  int64_t col_mask_;
};

template <Formula kFormula, class A, class B>
struct Results {
  template <class D>
  HWY_INLINE auto At(D d, int64_t a_index, int64_t b_index, const float* a_factors,
                     const float* b_factors) const {
    const auto values = a.Load(d, a_index);
    const auto fa = hn::LoadU(d, a_factors);
    if constexpr (kFormula == Formula::kQuantize) {
      return hn::Div(values, fa);
    } else if constexpr (kFormula == Formula::kScale) {
      return hn::Mul(values, fa);
    } else if constexpr (kFormula == Formula::kAdd) {
      return hn::Add(hn::Mul(values, fa), hn::Mul(b.Load(d, b_index), hn::LoadU(d, b_factors)));
    } else if constexpr (kFormula == Formula::kMultiply) {
      return hn::Mul(hn::Mul(values, b.Load(d, b_index)), fa);
    } else if constexpr (kFormula == Formula::kShift) {
      return hn::Add(hn::Mul(values, fa), hn::LoadU(d, b_factors));
    } else {
      return hn::Mul(values,
                     hn::IfThenElse(hn::Lt(values, hn::Zero(d)), hn::LoadU(d, b_factors), fa));
    }
  }

  A a;
  B b;
};

template <Formula kFormula, class A, class B, class Out>
HWY_NOINLINE void Run(const Combination& shared_block) {
  // Stores of bytes may alias anything but locals, and would force every field to be read again.
  const Combination block = shared_block;
  const Results<kFormula, A, B> results{A(block.a), B(block.b)};
  const Out out(block.out);
  const hn::ScalableTag<float> d;
  const hn::CappedTag<float, 1> single;
  const auto n = static_cast<int64_t>(hn::Lanes(d));
  alignas(64) RowFactors::Spread a_spread;
  alignas(64) RowFactors::Spread b_spread;
  for (int64_t row = 0; row < block.rows; ++row) {
    const RowFactors a_factors(block.a, row, a_spread);
    const RowFactors b_factors(block.b, row, b_spread);
    const int64_t a_row = row * block.a.row_stride;
    const int64_t b_row = row * block.b.row_stride;
    const int64_t out_row = row * block.out.row_stride;
    int64_t col = 0;
    const auto at = [&](auto tag, int64_t ahead) HWY_ATTR {
      return results.At(tag, a_row + col + ahead, b_row + col + ahead, a_factors.At(col) + ahead,
                        b_factors.At(col) + ahead);
    };
    for (; col + 4 * n <= block.cols; col += 4 * n) {
      out.Store4(d, at(d, 0), at(d, n), at(d, 2 * n), at(d, 3 * n), out_row + col);
    }
    for (; col + n <= block.cols; col += n) out.Store(d, at(d, 0), out_row + col);
    for (; col < block.cols; ++col) out.Store(single, at(single, 0), out_row + col);
  }
}

template <Formula kFormula, class A, class B = A>
void RunToAnySink(const Combination& block) {
  if (block.out.dtype == DType::kFloat32) {
    Run<kFormula, A, B, FloatSink>(block);
  } else if (block.out.dtype == DType::kInt32) {
    Run<kFormula, A, B, Int32Sink>(block);
  } else {
    Run<kFormula, A, B, ByteSink>(block);
  }
}

template <class A>
void RunAdd(const Combination& block) {
  block.b.dtype == DType::kInt32 ? RunToAnySink<Formula::kAdd, A, Int32Source>(block)
                                 : RunToAnySink<Formula::kAdd, A, ByteSource>(block);
}

/// For a block of bytes whose factors do not change along a row.
Combination WithoutFirstCols(Combination block, int64_t cols) {
  block.cols -= cols;
  block.a.data = static_cast<const uint8_t*>(block.a.data) + cols;
  block.b.data = static_cast<const uint8_t*>(block.b.data) + cols;
  block.out.data = static_cast<uint8_t*>(block.out.data) + cols;
  return block;
}

}  // namespace

/// Returns false for the rare mixes of types that have no vector loop.
bool TryCombine(const Combination& block) {
  if (block.out.dtype == DType::kInt16) {
    if (block.formula != Formula::kQuantize || block.out.encoding.zero_point != 0) return false;
    Run<Formula::kQuantize, FloatSource, FloatSource, Int16Sink>(block);
    return true;
  }
  if (block.a.dtype == DType::kInt16 || block.b.dtype == DType::kInt16) return false;
  if (const int64_t done = CombineBytePairs(block); done > 0) {
    return done == block.cols || TryCombine(WithoutFirstCols(block, done));
  }
  const bool wide_a = block.a.dtype == DType::kInt32;
  const bool wide_b = block.b.data != nullptr && block.b.dtype == DType::kInt32;
  if (block.out.dtype == DType::kInt32 && block.out.encoding.zero_point != 0) return false;
  if (wide_b && block.b.zero_point != 0) return false;
  if (wide_a && block.a.zero_point != 0) {
    if (block.formula != Formula::kScale) return false;
    RunToAnySink<Formula::kScale, OffsetInt32Source>(block);
  } else if (block.formula == Formula::kQuantize) {
    RunToAnySink<Formula::kQuantize, FloatSource>(block);
  } else if (block.formula == Formula::kScale) {
    wide_a ? RunToAnySink<Formula::kScale, Int32Source>(block)
           : RunToAnySink<Formula::kScale, ByteSource>(block);
  } else if (block.formula == Formula::kAdd) {
    wide_a ? RunAdd<Int32Source>(block) : RunAdd<ByteSource>(block);
  } else if (block.formula == Formula::kShift) {
    wide_a ? RunToAnySink<Formula::kShift, Int32Source>(block)
           : RunToAnySink<Formula::kShift, ByteSource>(block);
  } else if (block.formula == Formula::kLeaky) {
    wide_a ? RunToAnySink<Formula::kLeaky, Int32Source>(block)
           : RunToAnySink<Formula::kLeaky, ByteSource>(block);
  } else {
    if (wide_a || wide_b) return false;
    RunToAnySink<Formula::kMultiply, ByteSource>(block);
  }
  return true;
}

}  // namespace HWY_NAMESPACE
}  // namespace requant::kernel::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace requant::kernel::simd {

HWY_EXPORT(TryCombine);

void CombineBlock(const Combination& block) {
  if (!REQUANT_DISPATCH_WIDE_IF(block.cols % 16 < 8 || block.cols > 256, TryCombine)(block))
    reference::CombineBlock(block);
}

}  // namespace requant::kernel::simd
#endif
