#include "kernel/integer_conv.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "kernel/avx2/convolutions.h"
#include "kernel/onednn/integer_conv.h"
#include "kernel/simd/conv.h"

namespace requant::kernel {

std::unique_ptr<IntegerConv> PackConv(Filter filter, const Window& sliding, Isa isa) {
  if (isa != Isa::kScalar) {
    if (auto thin = TryPackThinConv(filter, sliding, isa)) return thin;
  }
#ifdef __x86_64__
  if (isa >= Isa::kAvx2) {
    if (IsDepthwise(filter.groups, filter.group_inputs, filter.out_channels)) {
      return avx2::PackDepthwise(filter);
    }
    if (auto amx = isa == Isa::kAmx ? onednn::TryPackForAmx(filter) : nullptr) return amx;
    // With VNNI, a product of bytes is twice as fast as one of Winograd's, which then gains little.
    if (isa == Isa::kAvxVnni) return avx2::PackGemmConv(filter, avx2::Dot::kVnni256);
    if (isa >= Isa::kAvx512Vnni) return avx2::PackGemmConv(filter, avx2::Dot::kVnni512);
    const avx2::Dot dot = IsPairBounded(filter) ? avx2::Dot::kPairs : avx2::Dot::kWidened;
    return avx2::AddWinograd(filter, sliding, avx2::PackGemmConv(filter, dot));
  }
#endif
  return isa == Isa::kScalar ? reference::PackConv(std::move(filter)) : simd::PackConv(filter);
}

bool IsPairBounded(const Filter& filter) {
  int largest = 0;
  for (int64_t channel = 0; channel < filter.out_channels; ++channel) {
    const int8_t* row = filter.row(channel);
    for (int64_t pair = 0; pair < filter.depth() / 2; ++pair) {
      largest = std::max(largest, std::abs(row[2 * pair] + row[2 * pair + 1]));
    }
  }
  return largest <= kPairBound;
}

int64_t SumBound(const Filter& filter) {
  int64_t largest = 0;
  for (int64_t channel = 0; channel < filter.out_channels; ++channel) {
    const int8_t* row = filter.row(channel);
    largest =
        std::max(largest, std::accumulate(row, row + filter.depth(), int64_t{0},
                                          [](int64_t sum, int w) { return sum + std::abs(w); }));
  }
  return largest * UINT8_MAX;
}

std::vector<int32_t> RowSums(const Filter& filter) {
  std::vector<int32_t> sums(filter.out_channels);
  for (int64_t channel = 0; channel < filter.out_channels; ++channel) {
    sums[channel] = std::accumulate(filter.row(channel), filter.row(channel + 1), 0);
  }
  return sums;
}

}  // namespace requant::kernel
