#pragma once

// Float arithmetic on the values of an ONNX graph, written as formulas.

#include "interop/onnx/export/translation.h"

namespace requant::onnx {

class Expression {
 public:
  Expression(Translation& t, Value value) : t_(&t), value_(std::move(value)) {}
  /// A vector, which broadcasts along the last axis.
  static Expression Of(Translation& t, const std::vector<float>& values) {
    return {t, t.Constant(Tensor({static_cast<int64_t>(values.size())}, values))};
  }

  operator Value() const { return value_; }

  Expression Apply(const std::string& op) const { return {*t_, t_->Emit(op, {value_})}; }
  Expression Apply(const std::string& op, const Value& other) const {
    return {*t_, t_->Emit(op, {value_, other})};
  }
  Expression Apply(const std::string& op, double other) const {
    return Apply(op, t_->Scalar(other));
  }
  /// A part of the last axis.
  Expression Columns(int64_t first, int64_t count = 1) const {
    return {*t_, t_->Slice(value_, -1, first, first + count)};
  }
  /// With `other` after it on the last axis.
  Expression Beside(const Value& other) const {
    return {*t_, t_->Emit("Concat", {value_, other}, {{"axis", int64_t{-1}}})};
  }

  template <class Other>
  Expression operator+(const Other& other) const {
    return Apply("Add", other);
  }
  template <class Other>
  Expression operator-(const Other& other) const {
    return Apply("Sub", other);
  }
  template <class Other>
  Expression operator*(const Other& other) const {
    return Apply("Mul", other);
  }
  template <class Other>
  Expression operator/(const Other& other) const {
    return Apply("Div", other);
  }

 private:
  Translation* t_;
  Value value_;
};

/// For a list of height and width: width and height as floats.
inline Expression WidthAndHeight(Translation& t, const Value& extents) {
  return {t, t.Cast(t.Emit("Gather", {extents, t.List({1, 0})}), DType::kFloat32)};
}

/// The floats 0, 1 and so on, for a count that is a list of one.
inline Expression Counting(Translation& t, const Value& count) {
  const Value end = t.Cast(t.Squeeze(count, {0}), DType::kFloat32);
  return {t, t.Emit("Range", {t.Scalar(0), end, t.Scalar(1)})};
}

/// For a list of height and width: the place of each pixel, as (height, width, x and y).
inline Expression PixelPlaces(Translation& t, const Value& extents) {
  const Expression rows{t, t.Unsqueeze(Counting(t, t.Slice(extents, 0, 0, 1)), {1, 2})};
  const Expression columns{t, t.Unsqueeze(Counting(t, t.Slice(extents, 0, 1)), {1})};
  return columns * Expression::Of(t, {1, 0}) + rows * Expression::Of(t, {0, 1});
}

}  // namespace requant::onnx
