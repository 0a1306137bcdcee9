#include "kernel/conv/integer_conv.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "kernel/matmul/gemm_conv.h"
#include "kernel/simd/depthwise.h"
#include "kernel/vectorized.h"
#include "kernel/x86/convolutions.h"

namespace requant::kernel {
namespace {

/// Adds in pieces that fit int16, which fills the vectors best.
template <class Term>
int64_t SumOfRow(const Filter& filter, int64_t channel, const Term& term) {
  constexpr int64_t kPiece = 224;
  int64_t total = 0;
  Vectorized([&, row = filter.row(channel), depth = filter.depth()] {
    for (int64_t first = 0; first < depth; first += kPiece) {
      int16_t sum = 0;
      for (int64_t i = first; i < std::min(first + kPiece, depth); ++i) {
        sum = static_cast<int16_t>(sum + term(row[i]));
      }
      total += sum;
    }
  });
  return total;
}

}  // namespace

std::unique_ptr<IntegerConv> PackConv(Filter filter, const Window& sliding, Isa isa) {
  if (isa == Isa::kScalar) return reference::PackConv(std::move(filter));
  if (auto thin = TryPackThinConv(filter, sliding, isa)) return thin;
  const bool is_depthwise = IsDepthwise(filter.groups, filter.group_inputs, filter.out_channels);
#ifdef __x86_64__
  if (is_depthwise && Includes(isa, Isa::kAvx512Vnni)) {
    if (auto common = x86::TryPackVnniDepthwise3x3(filter, sliding)) return common;
    if (auto stacked = x86::TryPackVnniDepthwise(filter, sliding, DType::kUint8)) return stacked;
  }
  if (is_depthwise && Includes(isa, Isa::kAvx2)) {
    auto common = x86::TryPackDepthwise3x3(filter, sliding);
    return common ? std::move(common) : x86::PackDepthwise(filter);
  }
  if (auto winograd = x86::TryPackWinograd(filter, sliding, isa)) return winograd;
#endif
  if (is_depthwise) return simd::PackDepthwise(filter);
  const MicroKernel& kernel = ChooseMicroKernel(filter, isa);
  return PackGemmConv(std::move(filter), kernel);
}

bool IsPairBounded(const Filter& filter) {
  int16_t largest = 0;
  for (int64_t channel = 0; channel < filter.out_channels; ++channel) {
    Vectorized([&largest, row = filter.row(channel), pairs = filter.depth() / 2] {
      int16_t most = largest;
      for (int64_t pair = 0; pair < pairs; ++pair) {
        most = std::max(most, static_cast<int16_t>(std::abs(row[2 * pair] + row[2 * pair + 1])));
      }
      largest = most;
    });
  }
  return largest <= kPairBound;
}

int64_t SumBound(const Filter& filter) {
  int64_t largest = 0;
  for (int64_t channel = 0; channel < filter.out_channels; ++channel) {
    largest = std::max(largest, SumOfRow(filter, channel, [](int8_t w) { return std::abs(w); }));
  }
  return largest * UINT8_MAX;
}

std::vector<int32_t> RowSums(const Filter& filter) {
  std::vector<int32_t> sums(filter.out_channels);
  for (int64_t channel = 0; channel < filter.out_channels; ++channel) {
    sums[channel] = static_cast<int32_t>(SumOfRow(filter, channel, [](int8_t w) { return w; }));
  }
  return sums;
}

}  // namespace requant::kernel
