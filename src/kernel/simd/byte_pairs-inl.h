// Sums and products from bytes to bytes, with one factor an operand. They give the integers of the
// general loop in fewer instructions: widening and narrowing stay inside each half of a vector,
// where the second undoes the order that the first makes. Highway includes this file once a target.

#if defined(REQUANT_SIMD_BYTE_PAIRS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef REQUANT_SIMD_BYTE_PAIRS_INL_H_
#undef REQUANT_SIMD_BYTE_PAIRS_INL_H_
#else
#define REQUANT_SIMD_BYTE_PAIRS_INL_H_
#endif

#include <hwy/highway.h>

#include "kernel/elementwise/combine.h"

HWY_BEFORE_NAMESPACE();
namespace requant::kernel::simd {
namespace HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
namespace byte_pairs {

constexpr int64_t kStep = 32;

inline bool IsByte(DType dtype) { return dtype == DType::kUint8 || dtype == DType::kInt8; }

/// Whether a code less the zero point fits 9 bits.
inline bool HasSmallValues(const Operand& operand) {
  const int32_t lowest = operand.dtype == DType::kInt8 ? INT8_MIN : 0;
  return IsByte(operand.dtype) && operand.zero_point >= lowest &&
         operand.zero_point <= lowest + UINT8_MAX;
}

/// With a small factor, no result overflows int32 before it saturates.
inline bool HasOneSmallFactor(const Operand& operand) {
  return !operand.factor_per_col && operand.factor_row_stride == 0 &&
         std::abs(*operand.factors) <= 0x1p14F;
}

/// kStep codes, in 16 bits each.
struct Words {
  __m256i first;
  __m256i second;
};

/// Reads an operand as unsigned bytes.
class Reader {
 public:
  explicit Reader(const Operand& operand)
      : data_(static_cast<const uint8_t*>(operand.data)),
        row_stride_(operand.row_stride),
        flip_(operand.dtype == DType::kInt8 ? 128 : 0),
        zero_point_(operand.zero_point + flip_) {}

  int32_t zero_point() const { return zero_point_; }

  HWY_INLINE Words Load(int64_t row, int64_t col) const {
    const auto* from = reinterpret_cast<const __m256i*>(data_ + row * row_stride_ + col);
    const __m256i bytes =
        _mm256_xor_si256(_mm256_loadu_si256(from), _mm256_set1_epi8(static_cast<char>(flip_)));
    return {_mm256_unpacklo_epi8(bytes, _mm256_setzero_si256()),
            _mm256_unpackhi_epi8(bytes, _mm256_setzero_si256())};
  }

 private:
  const uint8_t* data_;
  int64_t row_stride_;
  int32_t flip_;
  int32_t zero_point_;
};

HWY_INLINE __m256i RoundToWords(__m256 low, __m256 high) {
  return _mm256_packs_epi32(_mm256_cvtps_epi32(low), _mm256_cvtps_epi32(high));
}

struct Sum {
  HWY_INLINE __m256i operator()(__m256i a, __m256i b) const {
    // Below these upper 16 bits, a code q makes the float 2^23 + q.
    const __m256i upper = _mm256_set1_epi16(0x4B00);
    return RoundToWords(Add(_mm256_unpacklo_epi16(a, upper), _mm256_unpacklo_epi16(b, upper)),
                        Add(_mm256_unpackhi_epi16(a, upper), _mm256_unpackhi_epi16(b, upper)));
  }
  HWY_INLINE __m256 Add(__m256i a, __m256i b) const {
    return _mm256_add_ps(_mm256_mul_ps(_mm256_sub_ps(_mm256_castsi256_ps(a), a_offset), a_factor),
                         _mm256_mul_ps(_mm256_sub_ps(_mm256_castsi256_ps(b), b_offset), b_factor));
  }

  __m256 a_offset;
  __m256 b_offset;
  __m256 a_factor;
  __m256 b_factor;
};

/// The product of two codes is exact in integers as in floats.
struct Product {
  HWY_INLINE __m256i operator()(__m256i a, __m256i b) const {
    a = _mm256_sub_epi16(a, a_zero_point);
    b = _mm256_sub_epi16(b, b_zero_point);
    const __m256i lower = _mm256_mullo_epi16(a, b);
    const __m256i upper = _mm256_mulhi_epi16(a, b);
    return RoundToWords(
        _mm256_mul_ps(_mm256_cvtepi32_ps(_mm256_unpacklo_epi16(lower, upper)), factor),
        _mm256_mul_ps(_mm256_cvtepi32_ps(_mm256_unpackhi_epi16(lower, upper)), factor));
  }

  __m256i a_zero_point;
  __m256i b_zero_point;
  __m256 factor;
};

template <class Steps>
HWY_INLINE void Run(const Combination& block, int64_t cols, const Reader& a, const Reader& b,
                    const Steps& steps) {
  const Encoding& encoding = block.out.encoding;
  // Counted from the lowest code, the unsigned narrowing clamps the lower end.
  const __m256i zero =
      _mm256_set1_epi16(static_cast<int16_t>(encoding.zero_point - encoding.lowest));
  const __m256i span = _mm256_set1_epi8(static_cast<char>(encoding.highest - encoding.lowest));
  const __m256i lowest = _mm256_set1_epi8(static_cast<char>(encoding.lowest));
  for (int64_t row = 0; row < block.rows; ++row) {
    uint8_t* out = static_cast<uint8_t*>(block.out.data) + row * block.out.row_stride;
    for (int64_t col = 0; col < cols; col += kStep) {
      const Words left = a.Load(row, col);
      const Words right = b.Load(row, col);
      const __m256i above_lowest =
          _mm256_packus_epi16(_mm256_adds_epi16(steps(left.first, right.first), zero),
                              _mm256_adds_epi16(steps(left.second, right.second), zero));
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + col),
                          _mm256_add_epi8(_mm256_min_epu8(above_lowest, span), lowest));
    }
  }
}

}  // namespace byte_pairs

/// Returns how many columns it did, from the first on: none if the block is of another kind.
inline int64_t CombineBytePairs(const Combination& block) {
  using namespace byte_pairs;
  const bool is_sum = block.formula == Formula::kAdd;
  const int64_t cols = block.cols - block.cols % kStep;
  if ((!is_sum && block.formula != Formula::kMultiply) || cols == 0 || !IsByte(block.out.dtype) ||
      !HasSmallValues(block.a) || !HasSmallValues(block.b) || !HasOneSmallFactor(block.a) ||
      (is_sum && !HasOneSmallFactor(block.b))) {
    return 0;
  }
  const Reader a(block.a);
  const Reader b(block.b);
  const __m256 a_factor = _mm256_set1_ps(*block.a.factors);
  if (is_sum) {
    Run(block, cols, a, b,
        Sum{_mm256_set1_ps(0x1p23F + static_cast<float>(a.zero_point())),
            _mm256_set1_ps(0x1p23F + static_cast<float>(b.zero_point())), a_factor,
            _mm256_set1_ps(*block.b.factors)});
  } else {
    Run(block, cols, a, b,
        Product{_mm256_set1_epi16(static_cast<int16_t>(a.zero_point())),
                _mm256_set1_epi16(static_cast<int16_t>(b.zero_point())), a_factor});
  }
  return cols;
}
#else
inline int64_t CombineBytePairs(const Combination& /*block*/) { return 0; }
#endif

}  // namespace HWY_NAMESPACE
}  // namespace requant::kernel::simd
HWY_AFTER_NAMESPACE();

#endif
