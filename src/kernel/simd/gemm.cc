// The micro-kernel for any CPU that Highway knows: int16 products, in vectors of 128 bits.

#include "kernel/matmul/micro_kernel.h"
#include "kernel/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernel/simd/gemm.cc"
#include <hwy/foreach_target.h>
// Highway's headers must come in this order.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace requant::kernel::simd {
namespace HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

void MultiplyWidened(const PanelProduct& product, int64_t panels) {
  reference::kWidened.multiply(product, panels);
}

#else

namespace hn = hwy::HWY_NAMESPACE;

template <int kRows>
void MultiplyTile(const PanelProduct& product, int64_t first_row) {
  constexpr hn::Full128<int16_t> kWords;
  constexpr hn::Full128<int32_t> kSums;
  constexpr int kVectors = 4;
  // NEON keeps the two products of a pair apart until the end.
  hn::Vec<decltype(kSums)> first[kRows * kVectors];
  hn::Vec<decltype(kSums)> second[kRows * kVectors];
  for (int i = 0; i < kRows * kVectors; ++i) first[i] = second[i] = hn::Zero(kSums);
  const int64_t stride = product.data_stride;
  const uint8_t* data = product.data + first_row * stride;
  const auto* line = reinterpret_cast<const uint8_t*>(product.panel);
  for (int64_t left = product.steps; left > 0;
       --left, data += kStepBytes, line += kPanelLineBytes) {
#pragma GCC unroll 3
    for (int row = 0; row < kRows; ++row) {
      int32_t pair = 0;
      hwy::CopyBytes<kStepBytes>(data + row * stride, &pair);
      const auto spread = hn::BitCast(kWords, hn::Set(kSums, pair));
#pragma GCC unroll 4
      for (int part = 0; part < kVectors; ++part) {
        const auto weights =
            hn::BitCast(kWords, hn::LoadU(hn::Full128<uint8_t>(), line + 16 * part));
        const int i = row * kVectors + part;
        first[i] = hn::ReorderWidenMulAccumulate(kSums, spread, weights, first[i], second[i]);
      }
    }
  }
#pragma GCC unroll 12
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int col = i % kVectors * 4;
    hn::StoreU(hn::Add(hn::LoadU(kSums, product.start + col),
                       hn::RearrangeToOddPlusEven(first[i], second[i])),
               kSums, product.sums + (first_row + i / kVectors) * product.sums_stride + col);
  }
}

void MultiplyWidened(const PanelProduct& product, int64_t panels) {
  MultiplyByTiles(std::array{&MultiplyTile<1>, &MultiplyTile<2>, &MultiplyTile<3>}, product,
                  panels);
}

#endif

}  // namespace HWY_NAMESPACE
}  // namespace requant::kernel::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace requant::kernel::simd {

HWY_EXPORT(MultiplyWidened);

namespace {

void Dispatch(const PanelProduct& product, int64_t panels) {
  REQUANT_DISPATCH(MultiplyWidened)(product, panels);
}

}  // namespace

const MicroKernel kWidened{"portable widened", Isa::kPortable, DType::kInt16, Dispatch, 3};

}  // namespace requant::kernel::simd
#endif
