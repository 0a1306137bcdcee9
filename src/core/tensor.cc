#include "requant/tensor.h"

#include "core/dtype.h"
#include "core/memory.h"
#include "core/strided.h"
#include "requant/plugin/format.h"

namespace requant {

Tensor::Tensor(DType dtype, const Shape& shape, Layout layout)
    : shape_(shape), dtype_(dtype), layout_(layout) {
  data_ = AllocateAligned(bytes());
}

Tensor Tensor::View(void* data, DType dtype, const Shape& shape, Layout layout,
                    const std::shared_ptr<void>& owner) {
  Tensor view;
  view.data_ = std::shared_ptr<void>(owner, data);
  view.shape_ = shape;
  view.dtype_ = dtype;
  view.layout_ = layout;
  return view;
}

Shape Tensor::strides() const { return Strides(shape_, layout_); }

Tensor Tensor::As(DType dtype) const {
  if (dtype == dtype_) return *this;
  Tensor converted(dtype, shape_, layout_);
  ConvertElements(raw(), dtype_, converted.raw(), dtype, size());
  return converted;
}

Tensor Tensor::As(Layout layout) const {
  if (layout == layout_ || LayoutsCoincide(shape_)) {
    return View(raw(), dtype_, shape_, layout, data_);
  }
  Tensor reordered(dtype_, shape_, layout);
  Copy(*this, reordered);
  return reordered;
}

Tensor Tensor::Reshaped(const Shape& shape) const {
  if (shape.size() != size()) Fail("cannot reshape {} to {}: the sizes differ", shape_, shape);
  Tensor plain = As(Layout::kRowMajor);
  plain.shape_ = shape;
  return plain;
}

Tensor Tensor::Clone() const {
  Tensor copy(dtype_, shape_, layout_);
  Copy(*this, copy);
  return copy;
}

void Tensor::RequireType(DType dtype) const {
  if (dtype != dtype_) Fail("a tensor of {} was read as {}; convert it first", dtype_, dtype);
}

void Tensor::CopyIn(const void* values, size_t count) {
  if (static_cast<int64_t>(count) != size()) {
    Fail("the shape {} needs {} values, but {} were given", shape_, size(), count);
  }
  if (count > 0) ConvertElements(values, dtype_, raw(), dtype_, size());
}

}  // namespace requant
