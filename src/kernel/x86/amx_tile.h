#pragma once

// The loops around tdpbusd, which multiplies 16 rows of 64 bytes by 16 steps of a panel. The
// instructions are a parameter, so that the tests can run these loops on any CPU.
//
//   registers 0 to 3: the sums of two by two tiles      4 and 5: data      6 and 7: weights

#include <algorithm>

#include "kernel/matmul/panels.h"

namespace requant::kernel::x86 {

constexpr int64_t kAmxRows = 16;
constexpr int64_t kAmxSteps = 16;

/// The 16 rows from `upper` on, and if kIsTall those from `lower` on.
template <class Amx, bool kIsTall, bool kIsWide>
void MultiplyAmxTiles(const PanelProduct& product, int64_t upper, int64_t lower) {
  // With a stride of 0, every row starts alike.
  Amx::template Load<0>(product.start, 0);
  if (kIsWide) Amx::template Load<1>(product.start + kPanelCols, 0);
  if (kIsTall) Amx::template Load<2>(product.start, 0);
  if (kIsTall && kIsWide) Amx::template Load<3>(product.start + kPanelCols, 0);
  const int64_t stride = product.data_stride;
  for (int64_t step = 0; step < product.steps; step += kAmxSteps) {
    const uint8_t* data = product.data + step * kStepBytes;
    const std::byte* weights = product.panel + step * kPanelLineBytes;
    Amx::template Load<4>(data + upper * stride, stride);
    Amx::template Load<6>(weights, kPanelLineBytes);
    Amx::template Add<0, 4, 6>();
    if (kIsWide) Amx::template Load<7>(weights + product.steps * kPanelLineBytes, kPanelLineBytes);
    if (kIsWide) Amx::template Add<1, 4, 7>();
    if (kIsTall) Amx::template Load<5>(data + lower * stride, stride);
    if (kIsTall) Amx::template Add<2, 5, 6>();
    if (kIsTall && kIsWide) Amx::template Add<3, 5, 7>();
  }
  const int64_t out_bytes = product.sums_stride * int64_t{sizeof(int32_t)};
  int32_t* const upper_sums = product.sums + upper * product.sums_stride;
  int32_t* const lower_sums = product.sums + lower * product.sums_stride;
  Amx::template Store<0>(upper_sums, out_bytes);
  if (kIsWide) Amx::template Store<1>(upper_sums + kPanelCols, out_bytes);
  if (kIsTall) Amx::template Store<2>(lower_sums, out_bytes);
  if (kIsTall && kIsWide) Amx::template Store<3>(lower_sums + kPanelCols, out_bytes);
}

template <class Amx, bool kIsWide>
void MultiplyAmxRows(const PanelProduct& product) {
  // The last tile overlaps the one before, and writes the same sums again.
  const int64_t last = product.rows - kAmxRows;
  for (int64_t row = 0; row < product.rows; row += 2 * kAmxRows) {
    if (row < last) {
      MultiplyAmxTiles<Amx, true, kIsWide>(product, row, std::min(row + kAmxRows, last));
    } else {
      MultiplyAmxTiles<Amx, false, kIsWide>(product, last, last);
    }
  }
}

/// For at least kAmxRows rows, and a multiple of kAmxSteps.
template <class Amx>
void MultiplyWithAmx(PanelProduct product, int64_t panels) {
  for (; panels >= 2; panels -= 2, product.SkipPanels(2)) MultiplyAmxRows<Amx, true>(product);
  if (panels == 1) MultiplyAmxRows<Amx, false>(product);
}

}  // namespace requant::kernel::x86
