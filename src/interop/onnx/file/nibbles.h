#pragma once

// ONNX's int4 and uint4, which have no DType. Outside the file, each such code has a byte.

#include <cstdint>

#include "requant/tensor.h"

namespace requant::onnx {

inline constexpr int32_t kUint4Type = 21;
inline constexpr int32_t kInt4Type = 22;

/// The reader sets this attribute of a GatherBlockQuantized whose data it has widened. Data that is
/// uint8 in the file may hold several codes in a byte.
inline constexpr const char* kWidenedNote = "__widened__";

/// From two codes in a byte to int8 or uint8.
Tensor WidenNibbles(const Tensor& packed, const Shape& shape, bool is_signed);

/// The reverse for uint8, with each row of `cols` codes in bytes of its own. 8 bits stay as they
/// are.
Tensor PackCodes(const uint8_t* codes, int64_t rows, int64_t cols, int bits);

}  // namespace requant::onnx
