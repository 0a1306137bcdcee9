#pragma once

// Loops over 8-bit codes that need no float arithmetic, and the extremes of an array.

#include <array>
#include <cstdint>

#include "core/encoding.h"
#include "requant/tensor.h"

namespace requant::kernel {

/// The part of a pooling window that lies inside the image. Strides count elements.
struct Footprint {
  int64_t offset = 0;
  std::array<int64_t, 3> counts{};
  std::array<int64_t, 3> strides{};

  int64_t size() const { return counts[0] * counts[1] * counts[2]; }
  /// Calls `visit(offset)` for each pixel.
  template <class Visit>
  __attribute__((always_inline)) void ForEach(const Visit& visit) const {
    for (int64_t z = 0; z < counts[0]; ++z) {
      for (int64_t y = 0; y < counts[1]; ++y) {
        const int64_t line = offset + z * strides[0] + y * strides[1];
        for (int64_t x = 0; x < counts[2]; ++x) visit(line + x * strides[2]);
      }
    }
  }
};

/// Indexed by a code's byte.
using ByteTable = std::array<uint8_t, 256>;

/// Each runs on the calling thread. An output may be the very memory of its input.
struct ByteKernels {
  /// Also takes int32.
  void (*clamp)(const void* in, DType dtype, int64_t count, int32_t lowest, int32_t highest,
                void* out);
  void (*look_up)(const uint8_t* in, int64_t count, const ByteTable& table, uint8_t* out);
  /// For each of `channels` channels, the largest code of a footprint that is not empty.
  void (*max)(const void* in, DType dtype, const Footprint& footprint, int64_t channels, void* out);
  /// For each channel, the sum of the codes less their zero point.
  void (*sum)(const void* in, DType dtype, int32_t zero_point, const Footprint& footprint,
              int64_t channels, int32_t* out);
  /// Of the finite values. With none, the minimum is above the maximum.
  Range (*extremes)(const float* in, int64_t count);
};

/// Those of the active instruction set.
const ByteKernels& Bytes();

/// On all threads, for tensors of one layout.
void Clamp(const Tensor& in, int32_t lowest, int32_t highest, const Tensor& out);
void LookUp(const Tensor& in, const ByteTable& table, const Tensor& out);

/// The extremes of the finite values of a float32 tensor, or [0, 0] if it has none.
Range Extremes(const Tensor& in);

/// On the calling thread, rounds values to 8 bits in the range of their extremes, and returns that.
Range QuantizeRow(const float* values, int64_t count, DType dtype, void* codes);

namespace reference {
extern const ByteKernels kByteKernels;
}
namespace simd {
extern const ByteKernels kByteKernels;
}

}  // namespace requant::kernel
