#pragma once

// Quantized functions that run at once, outside any graph. docs/eager.md gives their arithmetic.
//
// Results round to nearest with ties to even, and saturate. A new result is channels-last if an
// input of its rank is. An `out` must have the result's type and shape, may have either layout, and
// may share memory with an input.

#include <cstdint>

#include "requant/tensor.h"

namespace requant {

/// Codes of int8, uint8 or int32, where q means scale * (q - zero_point). Copies share the codes.
class QTensor {
 public:
  /// Throws unless the scale is finite and positive, and the zero point is a code of the type.
  QTensor(Tensor codes, float scale, int32_t zero_point);

  const Tensor& codes() const { return codes_; }
  float scale() const { return scale_; }
  int32_t zero_point() const { return zero_point_; }

 private:
  Tensor codes_;
  float scale_;
  int32_t zero_point_;
};

namespace ops {

/// How many threads these functions use, in the whole process. The default, 0, means
/// REQUANT_THREADS or else all that the machine grants.
void set_threads(int threads);

/// round(x / scale) + zero_point, for float32 `x`. NaN gives the zero point.
QTensor quantize(const Tensor& x, float scale, int32_t zero_point, DType dtype);
/// The real values, as float32.
Tensor dequantize(const QTensor& a);
/// (codes - zero_point) * scale. `dtype` is the result's, and must be float32.
Tensor dequantize_linear(const Tensor& codes, float scale, int32_t zero_point = 0,
                         DType dtype = DType::kFloat32);

// `a` and `b` have one type, which is the result's, and broadcast as in NumPy. The result takes the
// given scale and zero point, or those of `out`.

QTensor add(const QTensor& a, const QTensor& b, float scale, int32_t zero_point);
void add(const QTensor& a, const QTensor& b, const QTensor& out);
QTensor add_relu(const QTensor& a, const QTensor& b, float scale, int32_t zero_point);
void add_relu(const QTensor& a, const QTensor& b, const QTensor& out);
QTensor mul(const QTensor& a, const QTensor& b, float scale, int32_t zero_point);
void mul(const QTensor& a, const QTensor& b, const QTensor& out);

/// A finite number, or a plain tensor with one element.
class Scalar {
 public:
  Scalar(double value);          // NOLINT(google-explicit-constructor)
  Scalar(const Tensor& tensor);  // NOLINT(google-explicit-constructor)

  double value() const { return value_; }

 private:
  double value_;
};

// These choose a scale and zero point that hold the result, and set those of `out` to them.

QTensor add_scalar(const QTensor& a, Scalar scalar);
QTensor add_scalar(Scalar scalar, const QTensor& a);
void add_scalar(const QTensor& a, Scalar scalar, QTensor& out);
QTensor add_scalar_relu(const QTensor& a, Scalar scalar);
QTensor add_scalar_relu(Scalar scalar, const QTensor& a);
void add_scalar_relu(const QTensor& a, Scalar scalar, QTensor& out);

/// max(q, zero_point). The result, and so `out`, takes the scale and zero point of `a`.
QTensor relu(const QTensor& a);
void relu(const QTensor& a, QTensor& out);
/// max(x, 0), for float32.
Tensor relu(const Tensor& x);
void relu(const Tensor& x, const Tensor& out);

/// Dequantize, softmax along `axis` and quantize, without the float tensor. A negative axis counts
/// from the end.
QTensor softmax(const QTensor& a, int axis, float scale, int32_t zero_point);

}  // namespace ops
}  // namespace requant
