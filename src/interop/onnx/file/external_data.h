#pragma once

#include <map>
#include <string>

#include "requant/tensor.h"

namespace requant::onnx {

/// Reads a tensor from a file in or below the model's folder. `entries` are its `external_data`.
Tensor ReadExternalTensor(const std::string& model_path,
                          const std::map<std::string, std::string>& entries, DType dtype,
                          const Shape& shape);

}  // namespace requant::onnx
