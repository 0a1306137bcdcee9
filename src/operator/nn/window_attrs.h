#pragma once

#include "kernel/conv/window.h"
#include "operator/common.h"

namespace requant {

/// The attributes that convolutions and pooling share. An empty tuple means the default.
struct WindowAttrs {
  /// The latter two pad so that the output is the input over the stride, rounded up. An odd
  /// element of padding goes to the upper or the lower end.
  enum AutoPad { kAsGiven, kSameUpper, kSameLower };

  Shape kernel;
  Shape stride;
  Shape dilate;
  Shape pad;
  std::string layout;
  // MXNet lacks these two. ONNX needs them.
  Shape pad_end = {};
  int auto_pad = kAsGiven;

  /// Checks the attributes, and fills in all but the extents of data and result.
  kernel::Window Sliding() const;
  /// Also checks `data`, and takes the batch and the input extents from it, which may be open.
  kernel::Window Over(const Shape& data) const;
  /// The padding after the last input, on spatial axis `index` of a window that Over gave.
  int64_t PadEnd(const kernel::WindowAxis& axis, int index) const;
  /// The share of automatic padding that goes before the first input.
  int64_t PadStart(int64_t total) const { return (total + (auto_pad == kSameLower ? 1 : 0)) / 2; }
};

/// Declares `pad_end` and `auto_pad` in a parameter struct.
#define REQUANT_DECLARE_UNEVEN_PADDING()                      \
  DMLC_DECLARE_FIELD(pad_end).set_default({}).describe(       \
      "Replaces pad at the end of each axis. Not in MXNet."); \
  DMLC_DECLARE_FIELD(auto_pad)                                \
      .add_enum("None", kAsGiven)                             \
      .add_enum("same_upper", kSameUpper)                     \
      .add_enum("same_lower", kSameLower)                     \
      .set_default(kAsGiven)                                  \
      .describe("Replaces pad by what ONNX's attribute of this name gives. Not in MXNet.")

/// The window's axis for spatial axis `index` of `count`.
inline kernel::WindowAxis& AxisOf(kernel::Window& window, int index, int count) {
  return *window.axes()[3 - count + index];
}

/// (batch, channels, the window's last `count` output extents)
Shape OutputShape(kernel::Window window, int64_t channels, int count);

/// Throws unless the window fits the padded input once, and returns by how much it can then move.
int64_t Travel(const kernel::WindowAxis& axis, int64_t pad_end, const Shape& data);

}  // namespace requant
