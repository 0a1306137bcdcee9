// FloatScaling, a strip of columns at a time, so that their constants stay in registers.

#include "kernel/conv/epilogue.h"
#include "kernel/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernel/simd/scale_sums.cc"
#include <hwy/foreach_target.h>
// Highway's headers must come in this order.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace requant::kernel::simd {
namespace HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

int64_t ScaleStrips(const FloatScaling& shared_scaling, const SumBlock& shared_block,
                    const Sink& out) {
  const FloatScaling scaling = shared_scaling;
  const SumBlock block = shared_block;
  constexpr hn::ScalableTag<float> kFloats;
  constexpr hn::ScalableTag<int32_t> kInts;
  constexpr int64_t kLanes = hn::MaxLanes(kFloats);
  constexpr int64_t kVectors = 4;
  const int64_t out_stride = out.row_stride;
  int64_t col = 0;
  for (; col + kVectors * kLanes <= block.cols; col += kVectors * kLanes) {
    hn::Vec<decltype(kInts)> weight_sums[kVectors];
    hn::Vec<decltype(kFloats)> scales[kVectors];
    hn::Vec<decltype(kFloats)> bias[kVectors];
    for (int64_t i = 0; i < kVectors; ++i) {
      const int64_t channel = block.first_col + col + i * kLanes;
      weight_sums[i] = hn::LoadU(kInts, scaling.weight_sums + channel);
      scales[i] = hn::LoadU(kFloats, scaling.weight_scales + channel);
      bias[i] = hn::LoadU(kFloats, scaling.bias + channel);
    }
    const Encoding* encoding = scaling.encodings + block.first_row * scaling.row_step;
    const int32_t* sums = block.sums + col;
    float* values = static_cast<float*>(out.data) + col;
    for (int64_t row = 0; row < block.rows; ++row, encoding += scaling.row_step) {
      const auto zero_point = hn::Set(kInts, encoding->zero_point);
      const auto step = hn::Set(kFloats, StepOf(*encoding));
#pragma GCC unroll 4
      for (int64_t i = 0; i < kVectors; ++i) {
        const auto sum = hn::Sub(hn::LoadU(kInts, sums + row * block.stride + i * kLanes),
                                 hn::Mul(zero_point, weight_sums[i]));
        const auto scaled = hn::Mul(hn::ConvertTo(kFloats, sum), hn::Mul(step, scales[i]));
        hn::StoreU(hn::Add(scaled, bias[i]), kFloats, values + row * out_stride + i * kLanes);
      }
    }
  }
  return col;
}

}  // namespace HWY_NAMESPACE
}  // namespace requant::kernel::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace requant::kernel::simd {

HWY_EXPORT(ScaleStrips);

int64_t ScaleSums(const FloatScaling& scaling, const SumBlock& block, const Sink& out) {
  return REQUANT_DISPATCH(ScaleStrips)(scaling, block, out);
}

}  // namespace requant::kernel::simd
#endif
