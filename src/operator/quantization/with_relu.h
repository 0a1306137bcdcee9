#pragma once

#include <string>

namespace requant {

/// The quantized operator that takes the same attributes and inputs, and also applies a ReLU.
struct FWithRelu {
  using Type = std::string;
};

}  // namespace requant
