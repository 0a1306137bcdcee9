#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "requant/tensor.h"

namespace requant {

/// From the number in an MXNet file.
std::optional<DType> DTypeFromFlag(int64_t flag);
/// From NumPy's name.
std::optional<DType> DTypeFromName(const std::string& name);

bool IsFloating(DType dtype);
inline bool Is8Bit(DType dtype) { return dtype == DType::kUint8 || dtype == DType::kInt8; }

/// Converts elements. To an integer type it truncates and saturates, and NaN becomes 0.
void ConvertElements(const void* from, DType from_type, void* to, DType to_type, int64_t count);

}  // namespace requant
