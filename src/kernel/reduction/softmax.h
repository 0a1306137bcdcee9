#pragma once

// Softmax of floats and of codes. Both go through one block kernel, so the quantized one gives
// exactly what dequantize, the float one and quantize give.

#include "core/encoding.h"
#include "kernel/reduction/lines.h"

namespace requant::kernel {

// Both run on all threads, `out` may be `in`, and the temperature must be positive.

void Softmax(const Lines& lines, float temperature, const float* in, float* out);

/// For codes of any types, in tensors of one shape and layout.
void QuantizedSoftmax(int axis, float temperature, const Tensor& in, const Encoding& in_encoding,
                      const Tensor& out, const Encoding& out_encoding);

/// Throws unless the temperature is positive.
void CheckTemperature(float temperature);

}  // namespace requant::kernel
