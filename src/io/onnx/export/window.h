#pragma once

#include "io/onnx/export/translation.h"

namespace requant::onnx {

/// What convolutions and pooling share, with a value for each spatial axis.
struct Window {
  Ints kernel;
  Ints strides;
  Ints dilations;
  Ints before;
  Ints after;

  Attributes ToAttributes() const;
};

Window WindowOf(const Translation& t);

/// A tuple with a value for each axis of the kernel. `fallback` fills an empty one.
Ints PerAxis(const Translation& t, const std::string& name, int64_t fallback);

}  // namespace requant::onnx
