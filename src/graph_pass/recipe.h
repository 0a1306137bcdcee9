#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "core/encoding.h"

namespace requant {

/// How a tensor is held where a quantized node reads it.
struct TensorRecipe {
  /// int32 leaves a layer's sums unrounded for their reader.
  DType dtype = DType::kUint8;
  /// Without one, the range is taken at run time.
  std::optional<Range> range;
  /// Whether sums are rounded for their float readers too.
  bool always_rounded = false;
};

/// Every decision about how a float graph is quantized, as plain data. The names are that graph's.
struct Recipe {
  std::set<std::string> int8_nodes;
  std::map<std::string, TensorRecipe> tensors;

  TensorRecipe Of(const std::string& tensor) const {
    const auto found = tensors.find(tensor);
    return found != tensors.end() ? found->second : TensorRecipe{};
  }
};

}  // namespace requant
