// QTensor and the eager functions. No Python code stands in front of these, so that a call on a
// small tensor stays cheap.

#include "requant/ops.h"

#include <limits>
#include <utility>

#include "arrays.h"
#include "bindings.h"
#include "requant/plugin/format.h"

namespace requant::python {
namespace {

/// Python's QTensor.
struct Quantized {
  QTensor tensor;
  /// False if the codes are read-only, or a copy through which the caller would not see a write.
  bool is_writable = true;
};

template <class... Args>
[[noreturn]] void FailType(const char* pattern, const Args&... args) {
  throw nb::type_error(Format(pattern, args...).c_str());
}

/// The slow way to read a scale or zero point: from a NumPy number or an array of one.
Tensor OnlyElement(nb::handle object, const char* name) {
  Tensor values = ImportArray(object, name).tensor;
  if (values.size() != 1) {
    Fail(
        "'{}' has {} values, but per-channel quantization is not supported here. Give one scale "
        "and one zero point for the whole tensor",
        name, values.size());
  }
  return values;
}

float ReadScale(nb::handle object) {
  if (PyFloat_Check(object.ptr())) return static_cast<float>(PyFloat_AsDouble(object.ptr()));
  return static_cast<float>(OnlyElement(object, "scale").ToVector<double>()[0]);
}

int32_t ReadZeroPoint(nb::handle object) {
  const double value = PyLong_Check(object.ptr())
                           ? PyLong_AsDouble(object.ptr())
                           : OnlyElement(object, "zero_point").ToVector<double>()[0];
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  using Limits = std::numeric_limits<int32_t>;
  if (!(value >= Limits::min() && value <= Limits::max()) || value != static_cast<int32_t>(value)) {
    Fail("the zero point is {}. Give a whole number that the codes' type can hold", value);
  }
  return static_cast<int32_t>(value);
}

ops::Scalar ReadScalar(nb::handle object) {
  if (!PyFloat_Check(object.ptr()) && !PyLong_Check(object.ptr())) {
    return ImportArray(object, "scalar").tensor;
  }
  const double value = PyFloat_AsDouble(object.ptr());
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

/// Null for any other object.
Quantized* AsQuantized(nb::handle object) {
  Quantized* quantized = nullptr;
  return nb::try_cast(object, quantized, /*convert=*/false) ? quantized : nullptr;
}

Quantized& ReadQuantized(nb::handle object, const char* name) {
  Quantized* quantized = AsQuantized(object);
  if (quantized == nullptr) {
    FailType("'{}' must be a QTensor, not {}. Make one with QTensor(codes, scale, zero_point)",
             name, nb::inst_name(object).c_str());
  }
  return *quantized;
}

void RequireWritable(bool is_writable) {
  if (is_writable) return;
  Fail(
      "the result cannot be written in place. The array for it must be a writable NumPy array, "
      "aligned, and C-contiguous or channels-last");
}

QTensor& ReadOut(nb::handle object) {
  Quantized& out = ReadQuantized(object, "out");
  RequireWritable(out.is_writable);
  return out.tensor;
}

template <class Work>
nb::object NewQuantized(const Work& work) {
  return nb::cast(Quantized{Released(work)});
}

void Construct(Quantized* self, nb::handle codes, nb::handle scale, nb::handle zero_point) {
  ImportedArray array = ImportArray(codes, "codes");
  new (self) Quantized{{std::move(array.tensor), ReadScale(scale), ReadZeroPoint(zero_point)},
                       array.is_writable};
}

nb::object Codes(const Quantized& self) {
  return ExportArray(self.tensor.codes(), self.is_writable);
}

nb::str Repr(const Quantized& self) {
  return nb::str("QTensor({!r}, scale={}, zero_point={})")
      .format(Codes(self), Format("{}", self.tensor.scale()).c_str(), self.tensor.zero_point());
}

nb::tuple Reduce(const Quantized& self) {
  return nb::make_tuple(nb::type<Quantized>(),
                        nb::make_tuple(Codes(self), self.tensor.scale(), self.tensor.zero_point()));
}

nb::object Quantize(nb::handle x, nb::handle scale, nb::handle zero_point, nb::handle dtype) {
  const Tensor values = ImportArray(x, "x").tensor;
  const float step = ReadScale(scale);
  const int32_t zero = ReadZeroPoint(zero_point);
  const DType type = ImportDType(dtype);
  // NumPy's float is float64 by default.
  const bool converts = values.dtype() == DType::kFloat64 || values.dtype() == DType::kFloat16;
  return NewQuantized([&] {
    return ops::quantize(converts ? values.As(DType::kFloat32) : values, step, zero, type);
  });
}

nb::object Dequantize(nb::handle a) {
  const QTensor& tensor = ReadQuantized(a, "a").tensor;
  return ExportArray(Released([&] { return ops::dequantize(tensor); }));
}

nb::object DequantizeLinear(nb::handle codes, nb::handle scale, nb::handle zero_point,
                            nb::handle dtype) {
  const Tensor tensor = ImportArray(codes, "codes").tensor;
  const float step = ReadScale(scale);
  const int32_t zero = ReadZeroPoint(zero_point);
  const DType type = ImportDType(dtype);
  return ExportArray(Released([&] { return ops::dequantize_linear(tensor, step, zero, type); }));
}

template <QTensor (*kNew)(const QTensor&, const QTensor&, float, int32_t),
          void (*kInto)(const QTensor&, const QTensor&, const QTensor&)>
nb::object Binary(nb::handle a, nb::handle b, nb::handle scale, nb::handle zero_point,
                  nb::handle out) {
  const QTensor& left = ReadQuantized(a, "a").tensor;
  const QTensor& right = ReadQuantized(b, "b").tensor;
  if (scale.is_none() == out.is_none() || zero_point.is_none() == out.is_none()) {
    FailType("give either the result's scale and zero_point, or out=, which has its own");
  }
  if (out.is_none()) {
    const float step = ReadScale(scale);
    const int32_t zero = ReadZeroPoint(zero_point);
    return NewQuantized([&] { return kNew(left, right, step, zero); });
  }
  const QTensor& result = ReadOut(out);
  Released([&] { kInto(left, right, result); });
  return nb::borrow(out);
}

template <QTensor (*kNew)(const QTensor&, ops::Scalar),
          void (*kInto)(const QTensor&, ops::Scalar, QTensor&)>
nb::object WithScalar(nb::handle a, nb::handle b, nb::handle out) {
  const Quantized* first = AsQuantized(a);
  const Quantized* second = AsQuantized(b);
  if ((first == nullptr) == (second == nullptr)) {
    FailType("give one QTensor and one number, in either order. For two QTensors, use add");
  }
  const QTensor& tensor = (first != nullptr ? first : second)->tensor;
  const ops::Scalar scalar = ReadScalar(first != nullptr ? b : a);
  if (out.is_none()) return NewQuantized([&] { return kNew(tensor, scalar); });
  QTensor& result = ReadOut(out);
  Released([&] { kInto(tensor, scalar, result); });
  return nb::borrow(out);
}

nb::object QuantizedRelu(const QTensor& a, nb::handle out) {
  if (out.is_none()) return NewQuantized([&] { return ops::relu(a); });
  QTensor& result = ReadOut(out);
  Released([&] { ops::relu(a, result); });
  return nb::borrow(out);
}

nb::object FloatRelu(const Tensor& x, nb::handle out) {
  if (out.is_none()) return ExportArray(Released([&] { return ops::relu(x); }));
  const ImportedArray result = ImportArray(out, "out");
  RequireWritable(result.is_writable);
  Released([&] { ops::relu(x, result.tensor); });
  return nb::borrow(out);
}

nb::object Relu(nb::handle a, bool inplace, nb::handle out) {
  if (inplace && !out.is_none()) FailType("give inplace=True or out=, not both");
  if (inplace) out = a;
  const Quantized* quantized = AsQuantized(a);
  return quantized != nullptr ? QuantizedRelu(quantized->tensor, out)
                              : FloatRelu(ImportArray(a, "a").tensor, out);
}

nb::object Softmax(nb::handle a, int axis, nb::handle scale, nb::handle zero_point) {
  const QTensor& tensor = ReadQuantized(a, "a").tensor;
  const float step = ReadScale(scale);
  const int32_t zero = ReadZeroPoint(zero_point);
  return NewQuantized([&] { return ops::softmax(tensor, axis, step, zero); });
}

}  // namespace

void BindOps(nb::module_& module) {
  using namespace nb::literals;

  nb::class_<Quantized>(module, "QTensor", nb::is_final(),
                        "Codes of int8, uint8 or int32, where q means scale * (q - zero_point).")
      .def("__init__", Construct, "codes"_a, "scale"_a, "zero_point"_a)
      .def_prop_ro("codes", Codes, "The codes, as an array that shares the tensor's memory.")
      .def_prop_ro("scale", [](const Quantized& self) { return self.tensor.scale(); })
      .def_prop_ro("zero_point", [](const Quantized& self) { return self.tensor.zero_point(); })
      .def("__repr__", Repr)
      .def("__reduce__", Reduce)
      .attr("__module__") = "requant";

  module.def("set_threads", ops::set_threads, "threads"_a,
             "Sets how many threads the eager functions use. 0 means the default.");
  module.def("quantize", Quantize, "x"_a, "scale"_a, "zero_point"_a, "dtype"_a,
             "round(x / scale) + zero_point, saturated to int8, uint8 or int32.");
  module.def("dequantize", Dequantize, "a"_a, "The real values of a QTensor, as float32.");
  module.def("dequantize_linear", DequantizeLinear, "codes"_a, "scale"_a, "zero_point"_a = 0,
             "dtype"_a = "float32", "(codes - zero_point) * scale, as float32.");
  module.def("relu", Relu, "a"_a, nb::kw_only(), "inplace"_a = false, "out"_a = nb::none(),
             "max(a, 0), for a QTensor or a float32 array.");
  module.def("softmax", Softmax, "a"_a, "axis"_a, "scale"_a, "zero_point"_a,
             "Softmax along an axis, into the given scale and zero point.");

  const auto def_binary = [&](const char* name, auto function, const char* doc) {
    module.def(name, function, "a"_a, "b"_a, "scale"_a = nb::none(), "zero_point"_a = nb::none(),
               nb::kw_only(), "out"_a = nb::none(), doc);
  };
  def_binary("add", Binary<ops::add, ops::add>,
             "a + b, into the given scale and zero point, or into out.");
  def_binary("add_relu", Binary<ops::add_relu, ops::add_relu>,
             "max(a + b, 0), into the given scale and zero point, or into out.");
  def_binary("mul", Binary<ops::mul, ops::mul>,
             "a * b, into the given scale and zero point, or into out.");

  const auto def_scalar = [&](const char* name, auto function, const char* doc) {
    module.def(name, function, "a"_a, "b"_a, nb::kw_only(), "out"_a = nb::none(), doc);
  };
  def_scalar("add_scalar", WithScalar<ops::add_scalar, ops::add_scalar>,
             "A QTensor plus a number, in either order. Chooses the scale and zero point.");
  def_scalar("add_scalar_relu", WithScalar<ops::add_scalar_relu, ops::add_scalar_relu>,
             "add_scalar, and then relu.");
}

}  // namespace requant::python
