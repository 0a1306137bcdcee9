#include "requant/ops.h"

#include "eager/arguments.h"
#include "kernel/elementwise/add_scalar.h"
#include "kernel/elementwise/bytes.h"
#include "kernel/elementwise/combine.h"
#include "kernel/elementwise/elementwise.h"
#include "kernel/reduction/softmax.h"
#include "requant/plugin/format.h"

namespace requant::ops {
namespace {

using eager::ChosenThreads;
using eager::Like;
using eager::RequireOutput;
using eager::SafeToRead;
using kernel::Formula;
using kernel::OneFactor;

/// A function of two quantized tensors.
struct Binary {
  const char* name;
  Formula formula;
  bool relu;

  Shape ResultShape(const Tensor& a, const Tensor& b) const {
    if (a.dtype() != b.dtype()) {
      Fail("{}: the inputs are {} and {}, but must have one type. Quantize both to the same", name,
           a.dtype(), b.dtype());
    }
    return BroadcastShapes(a.shape(), b.shape());
  }

  void Into(const QTensor& a, const QTensor& b, const QTensor& out) const {
    RequireOutput(name, out.codes(), a.codes().dtype(), ResultShape(a.codes(), b.codes()));
    Encoding encoding = eager::EncodingOf(out);
    if (relu) encoding.lowest = encoding.zero_point;
    const double a_step = double{a.scale()} * (formula == Formula::kMultiply ? b.scale() : 1);
    float a_factor = Factor(a_step / out.scale());
    float b_factor = Factor(double{b.scale()} / out.scale());
    const ThreadScope threads = ChosenThreads();
    kernel::Combine(formula,
                    {SafeToRead(a.codes(), out.codes()), a.zero_point(), OneFactor(a_factor)},
                    {SafeToRead(b.codes(), out.codes()), b.zero_point(), OneFactor(b_factor)},
                    out.codes(), encoding);
  }

  QTensor Of(const QTensor& a, const QTensor& b, float scale, int32_t zero_point) const {
    const Shape shape = ResultShape(a.codes(), b.codes());
    Layout layout = Layout::kRowMajor;
    for (const Tensor* in : {&a.codes(), &b.codes()}) {
      if (in->shape().rank() == shape.rank() && in->layout() != Layout::kRowMajor) {
        layout = in->layout();
      }
    }
    QTensor out(Tensor(a.codes().dtype(), shape, layout), scale, zero_point);
    Into(a, b, out);
    return out;
  }
};

constexpr Binary kAdd{"add", Formula::kAdd, false};
constexpr Binary kAddRelu{"add_relu", Formula::kAdd, true};
constexpr Binary kMul{"mul", Formula::kMultiply, false};

Tensor CodesLike(const QTensor& a) { return Like(a.codes(), a.codes().dtype()); }

QTensor AddScalar(const QTensor& a, Scalar scalar, bool relu, const Tensor& out) {
  RequireOutput(relu ? "add_scalar_relu" : "add_scalar", out, a.codes().dtype(), a.codes().shape());
  const kernel::ScalarSum sum(eager::EncodingOf(a), scalar.value());
  const ThreadScope threads = ChosenThreads();
  sum.Apply(SafeToRead(a.codes(), out), relu, out);
  return {out, sum.encoding().scale, sum.encoding().zero_point};
}

QTensor Relu(const QTensor& a, const Tensor& out) {
  RequireOutput("relu", out, a.codes().dtype(), a.codes().shape());
  const ThreadScope threads = ChosenThreads();
  kernel::Clamp(SafeToRead(a.codes().As(out.layout()), out), a.zero_point(),
                eager::EncodingOf(a).highest, out);
  return {out, a.scale(), a.zero_point()};
}

}  // namespace

QTensor quantize(const Tensor& x, float scale, int32_t zero_point, DType dtype) {
  eager::RequireFloat("quantize", x);
  const Encoding encoding = EncodingOf(scale, zero_point, dtype);
  const Tensor codes = Like(x, dtype);
  const ThreadScope threads = ChosenThreads();
  kernel::Combine(Formula::kQuantize, {x, 0, OneFactor(scale)}, {}, codes, encoding);
  return {codes, scale, zero_point};
}

Tensor dequantize(const QTensor& a) {
  Tensor values = Like(a.codes(), DType::kFloat32);
  float scale = a.scale();
  const ThreadScope threads = ChosenThreads();
  kernel::Combine(Formula::kScale, {a.codes(), a.zero_point(), OneFactor(scale)}, {}, values, {});
  return values;
}

Tensor dequantize_linear(const Tensor& codes, float scale, int32_t zero_point, DType dtype) {
  if (dtype != DType::kFloat32) {
    Fail("dequantize_linear: the result cannot be {}. Ask for float32, and convert that", dtype);
  }
  return dequantize({codes, scale, zero_point});
}

QTensor add(const QTensor& a, const QTensor& b, float scale, int32_t zero_point) {
  return kAdd.Of(a, b, scale, zero_point);
}

void add(const QTensor& a, const QTensor& b, const QTensor& out) { kAdd.Into(a, b, out); }

QTensor add_relu(const QTensor& a, const QTensor& b, float scale, int32_t zero_point) {
  return kAddRelu.Of(a, b, scale, zero_point);
}

void add_relu(const QTensor& a, const QTensor& b, const QTensor& out) { kAddRelu.Into(a, b, out); }

QTensor mul(const QTensor& a, const QTensor& b, float scale, int32_t zero_point) {
  return kMul.Of(a, b, scale, zero_point);
}

void mul(const QTensor& a, const QTensor& b, const QTensor& out) { kMul.Into(a, b, out); }

QTensor add_scalar(const QTensor& a, Scalar scalar) {
  return AddScalar(a, scalar, false, CodesLike(a));
}

QTensor add_scalar(Scalar scalar, const QTensor& a) { return add_scalar(a, scalar); }

void add_scalar(const QTensor& a, Scalar scalar, QTensor& out) {
  out = AddScalar(a, scalar, false, out.codes());
}

QTensor add_scalar_relu(const QTensor& a, Scalar scalar) {
  return AddScalar(a, scalar, true, CodesLike(a));
}

QTensor add_scalar_relu(Scalar scalar, const QTensor& a) { return add_scalar_relu(a, scalar); }

void add_scalar_relu(const QTensor& a, Scalar scalar, QTensor& out) {
  out = AddScalar(a, scalar, true, out.codes());
}

QTensor relu(const QTensor& a) { return Relu(a, CodesLike(a)); }

void relu(const QTensor& a, QTensor& out) { out = Relu(a, out.codes()); }

Tensor relu(const Tensor& x) {
  Tensor out = Like(x, DType::kFloat32);
  relu(x, out);
  return out;
}

void relu(const Tensor& x, const Tensor& out) {
  eager::RequireFloat("relu", x);
  RequireOutput("relu", out, DType::kFloat32, x.shape());
  const ThreadScope threads = ChosenThreads();
  kernel::Unary("relu").Apply(SafeToRead(x.As(out.layout()), out), out);
}

QTensor softmax(const QTensor& a, int axis, float scale, int32_t zero_point) {
  const Shape& shape = a.codes().shape();
  if (axis < -shape.rank() || axis >= shape.rank()) {
    Fail("softmax: the shape {} has no axis {}. Count from 0, or back from -1", shape, axis);
  }
  QTensor out(CodesLike(a), scale, zero_point);
  const ThreadScope threads = ChosenThreads();
  kernel::QuantizedSoftmax(axis < 0 ? axis + shape.rank() : axis, 1, a.codes(),
                           eager::EncodingOf(a), out.codes(), eager::EncodingOf(out));
  return out;
}

}  // namespace requant::ops
