#pragma once

#include "interop/onnx/export/translation.h"

namespace requant::onnx {

/// What convolutions and pooling share, with a value for each spatial axis.
struct Window {
  Ints kernel;
  Ints strides;
  Ints dilations;
  Ints before;
  Ints after;
  std::string auto_pad = {};  ///< ONNX's, in place of the padding where that depends on the data.

  int64_t span(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  bool is_dilated() const { return dilations != Ints(kernel.size(), 1); }
  Attributes ToAttributes() const;
};

Window WindowOf(const Translation& t);

/// A tuple with a value for each axis of the kernel. `fallback` fills an empty one.
Ints PerAxis(const Translation& t, const std::string& name, int64_t fallback);

}  // namespace requant::onnx
