#include "interop/onnx/file/nibbles.h"

#include "kernel/grouped/weights.h"

namespace requant::onnx {

Tensor WidenNibbles(const Tensor& packed, const Shape& shape, bool is_signed) {
  Tensor codes(is_signed ? DType::kInt8 : DType::kUint8, shape);
  auto* bytes = static_cast<uint8_t*>(codes.raw());
  kernel::SpreadCodes(packed.data<uint8_t>(), 4, codes.size(), bytes);
  for (int64_t i = 0, count = is_signed ? codes.size() : 0; i < count; ++i) {
    bytes[i] = static_cast<uint8_t>((bytes[i] ^ 8) - 8);
  }
  return codes;
}

Tensor PackCodes(const uint8_t* codes, int64_t rows, int64_t cols, int bits) {
  const int64_t row_bytes = CeilDiv<int64_t>(cols * bits, 8);
  Tensor packed(DType::kUint8, {rows, row_bytes});
  for (int64_t row = 0; row < rows; ++row) {
    const uint8_t* from = codes + row * cols;
    uint8_t* to = packed.data<uint8_t>() + row * row_bytes;
    for (int64_t i = 0; i < row_bytes; ++i) {
      to[i] =
          bits == 8
              ? from[i]
              : static_cast<uint8_t>(from[2 * i] | (2 * i + 1 < cols ? from[2 * i + 1] << 4 : 0));
    }
  }
  return packed;
}

}  // namespace requant::onnx
