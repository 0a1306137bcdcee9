#pragma once

#include <memory>

#include "kernel/conv/integer_conv.h"
#include "kernel/matmul/panels.h"
#include "kernel/x86/targets.h"

namespace requant::kernel::x86 {

/// Uses Winograd's method for the shapes where it pays, and a micro-kernel for the others. Null for
/// a layer that does not suit it.
std::unique_ptr<IntegerConv> TryPackWinograd(const Filter& filter, const Window& sliding, Isa isa);

/// For one input and one output channel a group.
std::unique_ptr<IntegerConv> PackDepthwise(const Filter& filter);
std::unique_ptr<IntegerConv> PackInt16Depthwise(const Filter& filter);
/// The same for 3x3 windows over at least 32 channels. Null for any other.
std::unique_ptr<IntegerConv> TryPackDepthwise3x3(const Filter& filter, const Window& sliding);
/// The same with AVX-512 VNNI, for bytes or int16. Null where a window's columns lie far apart.
std::unique_ptr<IntegerConv> TryPackVnniDepthwise(const Filter& filter, const Window& sliding,
                                                  DType data);
/// The same for bytes under 3x3 windows. Null for any other.
std::unique_ptr<IntegerConv> TryPackVnniDepthwise3x3(const Filter& filter, const Window& sliding);

inline bool IsPlain3x3(const Window& sliding) {
  return sliding.z.kernel == 1 && sliding.y.kernel == 3 && sliding.x.kernel == 3 &&
         sliding.x.dilation == 1 && sliding.x.stride <= 2;
}

/// The input as uint8: itself, or else a copy in `room`.
const uint8_t* UnsignedCodes(const ConvInput& input, int64_t count, uint8_t* room,
                             bool always_copies = false);

/// The kernels read unsigned data. Adding this to an int8 code and to its zero point is exact.
inline int32_t UnsignedOffset(DType dtype) { return dtype == DType::kInt8 ? 128 : 0; }

}  // namespace requant::kernel::x86
