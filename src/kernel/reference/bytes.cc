#include "kernel/elementwise/bytes.h"

#include "kernel/reference/codes.h"

namespace requant::kernel::reference {
namespace {

void ClampCodes(const void* in, DType dtype, int64_t count, int32_t lowest, int32_t highest,
                void* out) {
  for (int64_t i = 0; i < count; ++i) {
    StoreCode(out, dtype, i, std::clamp(LoadCode(in, dtype, i), lowest, highest));
  }
}

void LookUpCodes(const uint8_t* in, int64_t count, const ByteTable& table, uint8_t* out) {
  for (int64_t i = 0; i < count; ++i) out[i] = table[in[i]];
}

void MaxCodes(const void* in, DType dtype, const Footprint& footprint, int64_t channels,
              void* out) {
  for (int64_t channel = 0; channel < channels; ++channel) {
    int32_t largest = INT32_MIN;
    footprint.ForEach(
        [&](int64_t pixel) { largest = std::max(largest, LoadCode(in, dtype, pixel + channel)); });
    StoreCode(out, dtype, channel, largest);
  }
}

void SumCodes(const void* in, DType dtype, int32_t zero_point, const Footprint& footprint,
              int64_t channels, int32_t* out) {
  for (int64_t channel = 0; channel < channels; ++channel) {
    int32_t sum = 0;
    footprint.ForEach(
        [&](int64_t pixel) { sum += LoadCode(in, dtype, pixel + channel) - zero_point; });
    out[channel] = sum;
  }
}

Range FiniteExtremes(const float* in, int64_t count) {
  Range range{INFINITY, -INFINITY};
  for (int64_t i = 0; i < count; ++i) {
    if (std::isfinite(in[i])) range = {std::min(range.min, in[i]), std::max(range.max, in[i])};
  }
  return range;
}

}  // namespace

const ByteKernels kByteKernels{ClampCodes, LookUpCodes, MaxCodes, SumCodes, FiniteExtremes};

}  // namespace requant::kernel::reference
