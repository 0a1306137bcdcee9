// The powers of softmax_block.h, and their sum. Highway includes this file once for each target.

#if defined(REQUANT_SIMD_SOFTMAX_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef REQUANT_SIMD_SOFTMAX_INL_H_
#undef REQUANT_SIMD_SOFTMAX_INL_H_
#else
#define REQUANT_SIMD_SOFTMAX_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "kernel/reduction/softmax_block.h"

HWY_BEFORE_NAMESPACE();
namespace requant::kernel::simd {
namespace HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// 2^((x - most) * gain)
template <class V>
HWY_INLINE V Power(V x, V most, V gain) {
  using namespace softmax;
  const hn::DFromV<V> d;
  const V exponent = hn::Mul(hn::Sub(x, most), gain);
  const V rounded = hn::Add(exponent, hn::Set(d, kRounder));
  const V f = hn::Sub(exponent, hn::Sub(rounded, hn::Set(d, kRounder)));
  const V square = hn::Mul(f, f);
  const V middle = hn::Add(hn::Set(d, kSeries[1]), hn::Mul(hn::Set(d, kSeries[2]), f));
  const V top = hn::Add(hn::Set(d, kSeries[3]), hn::Mul(hn::Set(d, kSeries[4]), f));
  const V higher = hn::Add(middle, hn::Mul(square, top));
  const V series = hn::Add(hn::Mul(hn::Set(d, kSeries[0]), f), hn::Mul(square, higher));
  const hn::RebindToUnsigned<decltype(d)> du;
  const V whole_power = hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(du, rounded)));
  return hn::IfThenZeroElse(hn::Lt(exponent, hn::Set(d, kLeastExponent)),
                            hn::Mul(hn::Add(hn::Set(d, 1), series), whole_power));
}

/// Of a dense line.
HWY_INLINE float SumAlong(const float* powers, int64_t length) {
  using namespace softmax;
  const hn::CappedTag<float, kPartials> d;
  constexpr int64_t kStep = hn::MaxLanes(d);
  const int64_t whole = length - length % kPartials;
  float sum = 0;
  for (int64_t start = 0; start < whole; start += kRunLength) {
    const int64_t end = std::min(whole, start + kRunLength);
    std::array<float, kPartials> lanes;
    for (int64_t lane = 0; lane < kPartials; lane += kStep) {
      auto partials = hn::Zero(d);
#pragma GCC unroll 4
      for (int64_t i = start; i < end; i += kPartials) {
        partials = hn::Add(partials, hn::LoadU(d, powers + i + lane));
      }
      hn::StoreU(partials, d, &lanes[lane]);
    }
    sum += Fold(lanes);
  }
  for (int64_t i = whole; i < length; ++i) sum += powers[i];
  return sum;
}

}  // namespace HWY_NAMESPACE
}  // namespace requant::kernel::simd
HWY_AFTER_NAMESPACE();

#endif
