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
  /// Whether the range is that of the only reader's result, such as a ReLU's.
  bool borrows_range = false;

  bool rounds_itself() const { return dtype != DType::kInt32 && !borrows_range; }
};

/// Every decision about how a float graph is quantized, as plain data. The names are that graph's.
struct Recipe {
  std::set<std::string> int8_nodes;
  /// These others take their ranges by row.
  std::set<std::string> row_nodes;
  std::map<std::string, TensorRecipe> tensors;

  TensorRecipe Of(const std::string& tensor) const {
    const auto found = tensors.find(tensor);
    return found != tensors.end() ? found->second : TensorRecipe{};
  }
};

}  // namespace requant
