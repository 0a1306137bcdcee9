// Normalizations, and the softmax operators.

#include <cfloat>
#include <numeric>

#include "interop/onnx/export/expression.h"
#include "operator/nn/batch_norm.h"

namespace requant::onnx {
namespace {

Ints AxesFrom(int64_t first, int64_t end) {
  Ints axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

/// Emits an operator that works on the axis `fixed`, for a node that works on `axis`.
Values OnAxis(Translation& t, int64_t axis, int64_t fixed, const std::string& op, Values inputs,
              const Attributes& attributes) {
  if (axis == fixed || t.Axis(0, axis) == t.Axis(0, fixed)) return {t.Emit(op, inputs, attributes)};
  Ints order = AxesFrom(0, t.rank(0));
  std::swap(order.at(t.Axis(0, axis)), order.at(t.Axis(0, fixed)));
  inputs[0] = t.Transpose(inputs[0], order);
  return {t.Transpose(t.Emit(op, inputs, attributes), order)};
}

/// On the last axis, where ONNX's operator would stand between two transposes.
std::optional<Value> BatchNormAsArithmetic(Translation& t) {
  if (t.Int("axis") != -1 || t.type(0) != DType::kFloat32) return std::nullopt;
  std::vector<Tensor> in{t.constant(0)};
  for (int input = 1; input < static_cast<int>(t.node.inputs.size()); ++input) {
    in.push_back(t.constant(input));
    if (!in.back().has_data() || t.type(input) != DType::kFloat32) return std::nullopt;
  }
  std::vector<float> scales(in.back().size());
  std::vector<float> shifts(scales.size());
  BatchNormAsAffine(t.node, in, scales.data(), shifts.data());
  const Expression scaled = Expression(t, t.input(0)) * Expression::Of(t, scales);
  return Value(scaled + Expression::Of(t, shifts));
}

Values BatchNorm(Translation& t) {
  if (const std::optional<Value> result = BatchNormAsArithmetic(t)) return {*result};
  Values inputs = t.inputs();
  if (t.Flag("fix_gamma")) {
    inputs[1] =
        t.constant(2).has_data()
            ? t.Constant(Tensor(t.shape(2), std::vector<float>(t.shape(2).size(), 1)).As(t.type(2)))
            : t.Emit("Expand", {t.Scalar(1, t.type(2)), t.Extents(inputs[2])});
  }
  const Attributes attributes{{"epsilon", t.Float("eps")}};
  if (t.known_shape(0) && t.rank(0) == 1) {
    inputs[0] = t.Unsqueeze(inputs[0], {0});
    return {t.Squeeze(t.Emit("BatchNormalization", inputs, attributes), {0})};
  }
  return OnAxis(t, t.Int("axis"), 1, "BatchNormalization", inputs, attributes);
}

Values LayerNorm(Translation& t) {
  return OnAxis(t, t.Int("axis"), -1, "LayerNormalization", t.inputs(),
                {{"epsilon", t.Float("eps")}});
}

Values InstanceNorm(Translation& t) {
  return SameAs("InstanceNormalization", {{"epsilon", t.Float("eps")}})(t);
}

Values Lrn(Translation& t) {
  const Attributes attributes{{"size", t.Int("nsize")},
                              {"alpha", t.Float("alpha")},
                              {"beta", t.Float("beta")},
                              {"bias", t.Float("knorm")}};
  if (t.known_shape(0) && t.rank(0) == 4) return SameAs("LRN", attributes)(t);
  // Runtimes take only images.
  const Value result = t.Emit("LRN", {t.Reshape(t.input(0), {0, 0, 1, -1})}, attributes);
  return {t.Emit("Reshape", {result, t.Extents(t.input(0))})};
}

Values L2Normalization(Translation& t) {
  const std::string mode = t.Text("mode");
  const Ints axes = mode == "channel" ? Ints{1} : AxesFrom(mode == "spatial" ? 2 : 1, t.rank(0));
  Value sum = t.Emit("Mul", {t.input(0), t.input(0)});
  if (!axes.empty()) sum = t.Reduce("ReduceSum", sum, axes, true);
  const Value norm = t.Emit("Sqrt", {t.Emit("Add", {sum, t.Scalar(t.Double("eps"), t.type(0))})});
  return {t.Emit("Div", {t.input(0), norm})};
}

/// Whether each place on `axis` lies within its line's length, which is input 1.
Value WithinLength(Translation& t, int64_t axis) {
  const Value count = t.Squeeze(t.Extent(t.input(0), axis), {0});
  const Value places =
      t.Emit("Range", {t.Scalar(0, DType::kInt64), count, t.Scalar(1, DType::kInt64)});
  const int64_t later_axes = axis < 0 ? -axis - 1 : t.rank(0) - axis - 1;
  return t.Emit("Less", {t.Unsqueeze(places, AxesFrom(1, later_axes + 1)),
                         t.Unsqueeze(t.InputAs(1, DType::kInt64), {axis})});
}

Translator Softmax(const char* op) {
  return [=](Translation& t) -> Values {
    Value x = t.input(0);
    if (t.Has("temperature") && t.Double("temperature") != 1) {
      x = t.Emit("Div", {x, t.Scalar(t.Double("temperature"), t.type(0))});
    }
    const Attributes along{{"axis", t.Int("axis")}};
    if (t.node.inputs.size() == 1) return {t.Emit(op, {x}, along)};
    const Value within = WithinLength(t, t.Int("axis"));
    const Value result = t.Emit(op, {t.Emit("Where", {within, x, t.Scalar(-FLT_MAX)})}, along);
    return {t.Emit("Where", {within, result, t.Scalar(0)})};
  };
}

Values SoftmaxAlong(Translation& t, int64_t axis) { return SameAs("Softmax", {{"axis", axis}})(t); }

Values SoftmaxOutput(Translation& t) {
  if (t.Flag("multi_output")) return SoftmaxAlong(t, 1);
  if (t.Flag("preserve_shape") || (t.known_shape(0) && t.rank(0) == 2)) return SoftmaxAlong(t, -1);
  const Value rows = t.Emit("Softmax", {t.Emit("Flatten", {t.input(0)})});
  return {t.Emit("Reshape", {rows, t.Extents(t.input(0))})};
}

Values SoftmaxActivation(Translation& t) {
  return SoftmaxAlong(t, t.Text("mode") == "channel" ? 1 : -1);
}

}  // namespace

REQUANT_EXPORT({"BatchNorm", BatchNorm}, {"LayerNorm", LayerNorm}, {"InstanceNorm", InstanceNorm},
               {"LRN", Lrn}, {"L2Normalization", L2Normalization}, {"softmax", Softmax("Softmax")},
               {"log_softmax", Softmax("LogSoftmax")}, {"SoftmaxOutput", SoftmaxOutput},
               {"SoftmaxActivation", SoftmaxActivation});

}  // namespace requant::onnx
