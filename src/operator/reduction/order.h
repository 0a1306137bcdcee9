#pragma once

#include "operator/common.h"

namespace requant {

/// What a sorting node does, in whichever spelling.
struct Ordering {
  enum Result { kValues, kIndices, kBoth, kMask };

  /// Nothing means all elements, in row-major order.
  std::optional<int> axis;
  bool ascending;
  Result result;
  /// How many to keep. Nothing means all. If the node has a second input, that says it instead.
  std::optional<int64_t> count = {};
  DType index_type = DType::kInt64;
};

using OrderingRule = Ordering (*)(const Node&);

}  // namespace requant
