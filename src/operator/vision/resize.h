#pragma once

// Operators that resize differ only in their geometry. They share the forward and its quantized
// form.

#include "operator/common.h"
#include "operator/vision/resize_axis.h"

namespace requant {

struct Resizing {
  Interpolation (*interpolation)(const Node& node);
  /// Checks the inputs, and gives an entry for each axis of the first.
  std::vector<ResizedAxis> (*axes)(const Node& node, const InputShapes& in);
  /// Says in which layout the inputs are read, and whether their data is.
  void (*reads_inputs)(Op& op);
};

/// For Op::family, after the operator's attributes and inputs. Also registers its quantized form.
std::function<void(Op&)> Resizes(const Resizing& resizing, const std::string& quantized_op_name);

}  // namespace requant
