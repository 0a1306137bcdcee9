#include "operator/nn/window_attrs.h"

namespace requant {
namespace {

int64_t Element(const char* name, const Shape& tuple, int index, int count, int64_t least) {
  if (tuple.rank() == 0) return least;
  // MXNet's one-dimensional "same" pooling has three pads, so further defaults are let through.
  const auto is_default = [&](int64_t value) { return value == least; };
  if (tuple.rank() < count || tuple[index] < least ||
      !std::all_of(tuple.begin() + count, tuple.end(), is_default)) {
    Fail("{} is {}, but needs {} value(s) of at least {}", name, tuple, count, least);
  }
  if (tuple[index] > INT32_MAX) Fail("{} is {}, which is too large", name, tuple);
  return tuple[index];
}

int64_t SamePadding(const kernel::WindowAxis& axis) {
  return std::max<int64_t>((axis.in - 1) / axis.stride * axis.stride + axis.span() - axis.in, 0);
}

}  // namespace

kernel::Window WindowAttrs::Sliding() const {
  const int count = kernel.rank();
  if (count < 1 || count > 3) Fail("kernel is {}, but needs one, two or three values", kernel);
  if (layout != "None" && layout.compare(0, 2, "NC") != 0) {
    Fail("the layout {} is not supported. Export the model with its channels on axis 1", layout);
  }
  kernel.size();  // Throws if it is too large.
  kernel::Window window;
  for (int index = 0; index < count; ++index) {
    kernel::WindowAxis& axis = AxisOf(window, index, count);
    axis.kernel = Element("kernel", kernel, index, count, 1);
    axis.stride = Element("stride", stride, index, count, 1);
    axis.dilation = Element("dilate", dilate, index, count, 1);
    axis.pad = Element("pad", pad, index, count, 0);
  }
  return window;
}

kernel::Window WindowAttrs::Over(const Shape& data) const {
  kernel::Window window = Sliding();
  const int count = kernel.rank();
  if (data.rank() != count + 2) {
    Fail(
        "data is {}, but a kernel of {} needs {} axes: batch, channels and {} more. Give the input "
        "in that shape",
        data, kernel, count + 2, count);
  }
  window.batch = data[0];
  for (int index = 0; index < count; ++index) {
    const int64_t extent = data[index + 2];
    kernel::WindowAxis& axis = AxisOf(window, index, count);
    axis.in = extent;
    if (IsOpen(extent)) continue;
    if (extent < 1 || extent > INT32_MAX) Fail("data is {}, which is empty or too large", data);
    if (auto_pad != kAsGiven) axis.pad = PadStart(SamePadding(axis));
  }
  return window;
}

int64_t WindowAttrs::PadEnd(const kernel::WindowAxis& axis, int index) const {
  if (auto_pad != kAsGiven) return SamePadding(axis) - axis.pad;
  return pad_end.rank() == 0 ? axis.pad : Element("pad_end", pad_end, index, kernel.rank(), 0);
}

Shape OutputShape(kernel::Window window, int64_t channels, int count) {
  Shape shape{window.batch, channels};
  for (int index = 0; index < count; ++index) shape.push_back(AxisOf(window, index, count).out);
  return shape;
}

int64_t Travel(const kernel::WindowAxis& axis, int64_t pad_end, const Shape& data) {
  const int64_t travel = axis.in + axis.pad + pad_end - axis.span();
  if (travel < 0) {
    Fail("data is {}, too small for a window of {} with padding {}. Give the model a larger input",
         data, axis.span(), axis.pad);
  }
  return travel;
}

}  // namespace requant
