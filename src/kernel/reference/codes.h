#pragma once

#include <cstdint>

#include "requant/tensor.h"

namespace requant::kernel::reference {

/// Element `index` of an array of int8, uint8, int16 or int32.
inline int32_t LoadCode(const void* codes, DType dtype, int64_t index) {
  if (dtype == DType::kUint8) return static_cast<const uint8_t*>(codes)[index];
  if (dtype == DType::kInt8) return static_cast<const int8_t*>(codes)[index];
  if (dtype == DType::kInt16) return static_cast<const int16_t*>(codes)[index];
  return static_cast<const int32_t*>(codes)[index];
}

inline void StoreCode(void* codes, DType dtype, int64_t index, int32_t code) {
  if (dtype == DType::kInt32) {
    static_cast<int32_t*>(codes)[index] = code;
  } else if (dtype == DType::kInt16) {
    static_cast<int16_t*>(codes)[index] = static_cast<int16_t>(code);
  } else {
    static_cast<uint8_t*>(codes)[index] = static_cast<uint8_t>(code);
  }
}

}  // namespace requant::kernel::reference
