#pragma once

#include <string>
#include <vector>

namespace requant {

/// The ONNX operators that Load reads, sorted. One outside ONNX's own domain is "domain.OpType".
std::vector<std::string> ListOnnxOperators();

}  // namespace requant
