// Products with sdot, which adds four products of signed bytes to an int32. It takes its four bytes
// of data from any lane of a vector, so one load of a row serves four steps.

#ifdef __aarch64__

#include <arm_neon.h>

#include <cstring>

#include "kernel/matmul/micro_kernel.h"

#define REQUANT_DOTPROD __attribute__((target("arch=armv8.2-a+dotprod")))

namespace requant::kernel::arm {
namespace {

constexpr int kVectors = 4;

template <int kLane, int kRows>
REQUANT_DOTPROD inline void AddStep(const int8x16_t (&data)[kRows], const int8_t* line,
                                    int32x4_t (&sums)[kRows][kVectors]) {
#pragma GCC unroll 4
  for (int i = 0; i < kVectors; ++i) {
    const int8x16_t weights = vld1q_s8(line + kLane * kPanelLineBytes + 16 * i);
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) {
      sums[row][i] = vdotq_laneq_s32(sums[row][i], weights, data[row], kLane);
    }
  }
}

template <int kRows>
REQUANT_DOTPROD __attribute__((flatten)) void MultiplyTile(const PanelProduct& product,
                                                           int64_t first_row) {
  int32x4_t sums[kRows][kVectors];
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kVectors; ++i) {
    sums[i / kVectors][i % kVectors] = vld1q_s32(product.start + i % kVectors * 4);
  }
  const int64_t stride = product.data_stride;
  const auto* rows = reinterpret_cast<const int8_t*>(product.data + first_row * stride);
  const auto* line = reinterpret_cast<const int8_t*>(product.panel);
  int8x16_t data[kRows];
  int64_t left = product.steps;
  for (; left >= 4; left -= 4, rows += 4 * kStepBytes, line += 4 * kPanelLineBytes) {
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) data[row] = vld1q_s8(rows + row * stride);
    AddStep<0>(data, line, sums);
    AddStep<1>(data, line, sums);
    AddStep<2>(data, line, sums);
    AddStep<3>(data, line, sums);
  }
  for (; left > 0; --left, rows += kStepBytes, line += kPanelLineBytes) {
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) {
      int32_t four_bytes = 0;
      std::memcpy(&four_bytes, rows + row * stride, sizeof(four_bytes));
      data[row] = vreinterpretq_s8_s32(vdupq_n_s32(four_bytes));
    }
    AddStep<0>(data, line, sums);
  }
  const int64_t out_stride = product.sums_stride;
  int32_t* const out = product.sums + first_row * out_stride;
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kVectors; ++i) {
    vst1q_s32(out + i / kVectors * out_stride + i % kVectors * 4, sums[i / kVectors][i % kVectors]);
  }
}

/// With a fourth row, a Neoverse N1 would reach only 80% of its peak.
void Multiply(const PanelProduct& product, int64_t panels) {
  MultiplyByTiles(std::array{&MultiplyTile<1>, &MultiplyTile<2>, &MultiplyTile<3>}, product,
                  panels);
}

}  // namespace

const MicroKernel kDotProduct{"dotprod", Isa::kDotProduct, DType::kInt8, Multiply, 3};

}  // namespace requant::kernel::arm

#endif
