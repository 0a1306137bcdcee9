#include "interop/onnx/file/proto.h"

#include <algorithm>
#include <array>

namespace requant::onnx {
namespace {

/// In the order of ONNX's numbers. The gaps are "undefined", strings and complex numbers.
constexpr std::array<std::optional<DType>, 17> kTypes = {
    std::nullopt,   DType::kFloat32, DType::kUint8, DType::kInt8, DType::kUint16,  DType::kInt16,
    DType::kInt32,  DType::kInt64,   std::nullopt,  DType::kBool, DType::kFloat16, DType::kFloat64,
    DType::kUint32, DType::kUint64,  std::nullopt,  std::nullopt, DType::kBfloat16};

}  // namespace

int32_t ElementType(DType dtype) {
  return static_cast<int32_t>(std::find(kTypes.begin(), kTypes.end(), dtype) - kTypes.begin());
}

std::optional<DType> DTypeOfElementType(int64_t element_type) {
  const bool listed = element_type >= 0 && element_type < static_cast<int64_t>(kTypes.size());
  return listed ? kTypes[element_type] : std::nullopt;
}

}  // namespace requant::onnx
