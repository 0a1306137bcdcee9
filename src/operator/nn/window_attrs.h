#pragma once

#include "kernel/window.h"
#include "operator/common.h"

namespace requant {

/// The attributes that convolutions and pooling share. An empty tuple means the default.
struct WindowAttrs {
  Shape kernel;
  Shape stride;
  Shape dilate;
  Shape pad;
  std::string layout;

  /// Checks the attributes, and fills in all but the extents of data and result.
  kernel::Window Sliding() const;
  /// Also checks `data`, and takes the batch and the input extents from it.
  kernel::Window Over(const Shape& data) const;
};

/// The window's axis for spatial axis `index` of `count`.
inline kernel::WindowAxis& AxisOf(kernel::Window& window, int index, int count) {
  return *window.axes()[3 - count + index];
}

/// (batch, channels, the window's last `count` output extents)
Shape OutputShape(kernel::Window window, int64_t channels, int count);

/// Throws unless the window fits the padded input once, and returns by how much it can then move.
int64_t Travel(const kernel::WindowAxis& axis, const Shape& data);

}  // namespace requant
