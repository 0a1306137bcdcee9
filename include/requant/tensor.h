#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "requant/shape.h"

namespace requant {

/// Element types, numbered as in MXNet's files. Floats of 16 bits are computed as float32.
enum class DType {
  kFloat32 = 0,
  kFloat64 = 1,
  kFloat16 = 2,
  kUint8 = 3,
  kInt32 = 4,
  kInt8 = 5,
  kInt64 = 6,
  kBool = 7,
  kInt16 = 8,
  kUint16 = 9,
  kUint32 = 10,
  kUint64 = 11,
  kBfloat16 = 12,
};

/// NumPy's name for the type.
std::string ToString(DType dtype);
size_t SizeOf(DType dtype);

template <class T>
constexpr DType DTypeOf() {
  if constexpr (std::is_same_v<T, float>) {
    return DType::kFloat32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::kFloat64;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return DType::kUint8;
  } else if constexpr (std::is_same_v<T, int8_t>) {
    return DType::kInt8;
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return DType::kInt32;
  } else if constexpr (std::is_same_v<T, bool>) {
    return DType::kBool;
  } else {
    static_assert(std::is_same_v<T, int64_t>, "no DType for this C++ type");
    return DType::kInt64;
  }
}

/// The order of elements in memory. It never changes a shape: axis 1 counts channels in both.
enum class Layout {
  kRowMajor,
  kChannelsLast,  ///< Axis 1 varies fastest, the others keep their order.
};

/// A dense array. Copies of a Tensor share its memory.
class Tensor {
 public:
  Tensor() = default;
  /// Allocates, and leaves the elements unset.
  Tensor(DType dtype, const Shape& shape, Layout layout = Layout::kRowMajor);
  /// Copies `values`, which are in row-major order.
  template <class T>
  Tensor(const Shape& shape, const std::vector<T>& values) : Tensor(DTypeOf<T>(), shape) {
    CopyIn(values.data(), values.size());
  }
  /// Uses the caller's memory, which must outlive the tensor unless `owner` keeps it alive.
  static Tensor View(void* data, DType dtype, const Shape& shape, Layout layout = Layout::kRowMajor,
                     const std::shared_ptr<void>& owner = nullptr);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  Layout layout() const { return layout_; }
  int64_t size() const { return shape_.size(); }
  size_t bytes() const { return static_cast<size_t>(size()) * SizeOf(dtype_); }
  /// The step along each axis, in elements.
  Shape strides() const;

  bool has_data() const { return data_ != nullptr; }
  void* raw() const { return data_.get(); }
  /// What keeps the memory alive, as for a View of a part of it.
  const std::shared_ptr<void>& owner() const { return data_; }
  /// Throws unless T is the element type.
  template <class T>
  T* data() const {
    RequireType(DTypeOf<T>());
    return static_cast<T*>(raw());
  }

  /// The elements in row-major order, converted to T.
  template <class T>
  std::vector<T> ToVector() const {
    const Tensor plain = As(DTypeOf<T>()).As(Layout::kRowMajor);
    return {plain.data<T>(), plain.data<T>() + size()};
  }
  /// Converts as a cast does, but saturates. Shares memory if there is nothing to convert.
  Tensor As(DType dtype) const;
  Tensor As(Layout layout) const;
  /// The same elements in row-major order, under another shape of the same size.
  Tensor Reshaped(const Shape& shape) const;
  /// A copy with memory of its own.
  Tensor Clone() const;

 private:
  void RequireType(DType dtype) const;
  void CopyIn(const void* values, size_t count);

  std::shared_ptr<void> data_;
  Shape shape_;
  DType dtype_ = DType::kFloat32;
  Layout layout_ = Layout::kRowMajor;
};

/// A model's inputs, by name.
using Feed = std::map<std::string, Tensor>;

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

}  // namespace requant
