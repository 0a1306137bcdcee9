#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <utility>

#include "requant/plugin/format.h"

namespace requant::python {
namespace {

struct NumPyType {
  DType dtype;
  int number;
  char kind;
  int bytes;
};

constexpr std::array<NumPyType, 12> kTypes = {{{DType::kFloat32, NPY_FLOAT32, 'f', 4},
                                               {DType::kUint8, NPY_UINT8, 'u', 1},
                                               {DType::kInt8, NPY_INT8, 'i', 1},
                                               {DType::kInt32, NPY_INT32, 'i', 4},
                                               {DType::kFloat64, NPY_FLOAT64, 'f', 8},
                                               {DType::kFloat16, NPY_FLOAT16, 'f', 2},
                                               {DType::kInt64, NPY_INT64, 'i', 8},
                                               {DType::kBool, NPY_BOOL, 'b', 1},
                                               {DType::kInt16, NPY_INT16, 'i', 2},
                                               {DType::kUint16, NPY_UINT16, 'u', 2},
                                               {DType::kUint32, NPY_UINT32, 'u', 4},
                                               {DType::kUint64, NPY_UINT64, 'u', 8}}};

/// By kind and size, since NumPy has two numbers for some types, such as long and long long.
std::optional<DType> FindDType(PyArray_Descr* descr) {
  for (const NumPyType& type : kTypes) {
    if (type.kind == descr->kind && type.bytes == PyDataType_ELSIZE(descr)) return type.dtype;
  }
  return std::nullopt;
}

int TypeNumber(DType dtype) {
  for (const NumPyType& type : kTypes) {
    if (type.dtype == dtype) return type.number;
  }
  Fail("NumPy has no type for {}. Cast the tensor to float32", dtype);
}

nb::object Checked(PyObject* created) {
  if (created == nullptr) throw nb::python_error();
  return nb::steal(created);
}

PyArrayObject* AsArray(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

bool IsChannelsLast(PyArrayObject* array) {
  const int rank = PyArray_NDIM(array);
  if (rank < 3) return false;
  npy_intp stride = PyArray_ITEMSIZE(array);
  const auto comes_next = [&](int axis) {
    const npy_intp extent = PyArray_DIM(array, axis);
    const npy_intp expected = std::exchange(stride, stride * extent);
    return extent == 1 || PyArray_STRIDE(array, axis) == expected;
  };
  if (!comes_next(1)) return false;
  for (int axis = rank - 1; axis > 1; --axis) {
    if (!comes_next(axis)) return false;
  }
  return comes_next(0);
}

/// The layout under which the array's memory can be used as it is.
std::optional<Layout> FindLayout(PyArrayObject* array) {
  if (!PyArray_ISALIGNED(array) || !PyArray_ISNOTSWAPPED(array)) return std::nullopt;
  if (PyArray_IS_C_CONTIGUOUS(array)) return Layout::kRowMajor;
  if (IsChannelsLast(array)) return Layout::kChannelsLast;
  return std::nullopt;
}

std::shared_ptr<void> KeepAlive(nb::object array) {
  return {array.release().ptr(), [](PyObject* held) {
            const nb::gil_scoped_acquire gil;
            if (gil.is_valid()) Py_DECREF(held);
          }};
}

}  // namespace

void ImportNumPy() {
  if (_import_array() < 0) throw nb::python_error();
}

nb::object AsNumPy(nb::handle object) {
  if (PyArray_Check(object.ptr())) return nb::borrow(object);
  // This waits for MXNet's engine to finish the array.
  if (nb::hasattr(object, "asnumpy"))
    return Checked(PyArray_FROM_O(object.attr("asnumpy")().ptr()));
  if (nb::hasattr(object, "__dlpack__") && !nb::hasattr(object, "__array__"))
    return nb::module_::import_("numpy").attr("from_dlpack")(object);
  return Checked(PyArray_FROM_O(object.ptr()));
}

ImportedArray ImportArray(nb::handle object, const char* name) {
  const bool is_array = PyArray_Check(object.ptr());
  nb::object array = AsNumPy(object);
  const std::optional<DType> dtype = FindDType(PyArray_DESCR(AsArray(array)));
  if (!dtype) {
    const nb::str given =
        is_array ? nb::str("one of {}").format(array.attr("dtype")) : nb::inst_name(object);
    throw nb::type_error(
        Format("'{}' must be an array of real numbers, not {}", name, given.c_str()).c_str());
  }
  const std::optional<Layout> layout = FindLayout(AsArray(array));
  if (!layout) {
    array = Checked(PyArray_FROM_OTF(array.ptr(), TypeNumber(*dtype), NPY_ARRAY_IN_ARRAY));
  }
  PyArrayObject* view = AsArray(array);
  const Shape shape(PyArray_DIMS(view), PyArray_DIMS(view) + PyArray_NDIM(view));
  return {Tensor::View(PyArray_DATA(view), *dtype, shape, layout.value_or(Layout::kRowMajor),
                       KeepAlive(array)),
          is_array && layout && PyArray_ISWRITEABLE(view)};
}

Feed ImportFeed(const nb::dict& arrays) {
  Feed feed;
  for (const auto [key, array] : arrays) {
    if (!nb::isinstance<nb::str>(key)) {
      throw nb::type_error(
          Format("inputs are named by strings, not by {}", nb::repr(key).c_str()).c_str());
    }
    const char* name = PyUnicode_AsUTF8AndSize(key.ptr(), nullptr);
    if (name == nullptr) throw nb::python_error();
    feed[name] = ImportArray(array, name).tensor;
  }
  return feed;
}

nb::object ExportArray(Tensor tensor, bool is_writable) {
  const Shape& shape = tensor.shape();
  std::array<npy_intp, Shape::kMaxRank> extents{};
  std::array<npy_intp, Shape::kMaxRank> strides{};
  std::copy(shape.begin(), shape.end(), extents.begin());
  const bool has_strides = tensor.layout() != Layout::kRowMajor;
  if (has_strides) {
    const Shape steps = tensor.strides();
    const auto bytes = static_cast<npy_intp>(SizeOf(tensor.dtype()));
    for (int axis = 0; axis < shape.rank(); ++axis) strides[axis] = steps[axis] * bytes;
  }
  nb::object array =
      Checked(PyArray_New(&PyArray_Type, shape.rank(), extents.data(), TypeNumber(tensor.dtype()),
                          has_strides ? strides.data() : nullptr, tensor.raw(), 0,
                          is_writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  nb::capsule owner(new Tensor(std::move(tensor)),
                    [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  if (PyArray_SetBaseObject(AsArray(array), owner.release().ptr()) < 0) throw nb::python_error();
  return array;
}

DType ImportDType(nb::handle object) {
  PyArray_Descr* descr = nullptr;
  if (PyArray_DescrConverter2(object.ptr(), &descr) == 0) throw nb::python_error();
  const nb::object held = nb::steal(reinterpret_cast<PyObject*>(descr));
  const std::optional<DType> dtype = descr != nullptr ? FindDType(descr) : std::nullopt;
  if (!dtype) {
    Fail("{} is not a type of real numbers. Name one such as 'uint8'", nb::repr(object).c_str());
  }
  return *dtype;
}

}  // namespace requant::python
