// The borders between floats and codes, which are all that SpellAsQdq leaves of quantization.

#include <cfloat>
#include <numeric>

#include "interop/onnx/export/translation.h"
#include "operator/quantization/output_param.h"

namespace requant::onnx {
namespace {

/// A scale and zero point. ONNX's operators take one, or a list along an axis. Any others are two
/// floats that broadcast, and the arithmetic is spelled out.
struct Scaling {
  Value scale;
  Value zero_point;
  std::optional<Attributes> for_operator;
};

Scaling ConstantScaling(Translation& t, const Tensor& min, const Tensor& max, DType dtype) {
  std::vector<float> scales(min.size());
  std::vector<int32_t> zero_points(min.size());
  for (int64_t i = 0; i < min.size(); ++i) {
    const Encoding encoding = EncodingOf({min.data<float>()[i], max.data<float>()[i]}, dtype);
    scales[i] = encoding.scale;
    zero_points[i] = encoding.zero_point;
  }
  const auto in_shape = [&](const Shape& shape, const std::optional<Attributes>& attributes) {
    const Tensor zero_point = Tensor(shape, zero_points).As(attributes ? dtype : DType::kFloat32);
    return Scaling{t.Constant(Tensor(shape, scales)), t.Constant(zero_point), attributes};
  };
  if (min.size() == 1) return in_shape({}, Attributes());
  const Shape& shape = min.shape();
  const int64_t* whole = std::find(shape.begin(), shape.end(), min.size());
  if (whole == shape.end()) return in_shape(shape, std::nullopt);
  const int64_t axis = whole - shape.end() + (t.known_shape(0) ? t.rank(0) : 0);
  return in_shape({min.size()}, Attributes{{"axis", axis}});
}

/// EncodingOf at run time.
Scaling ComputedScaling(Translation& t, Value min, Value max, DType dtype, bool is_one) {
  if (is_one) {
    min = t.Reshape(min, {});
    max = t.Reshape(max, {});
  }
  const bool is_affine = dtype == DType::kUint8;
  const Value below = t.Emit("Relu", {t.Emit("Neg", {min})});
  const Value width = t.Emit(is_affine ? "Add" : "Max", {below, t.Emit("Relu", {max})});
  const Value steps = t.Scalar(EncodingOf(1, 0, dtype).highest);
  const Value scale = t.Emit("Max", {t.Emit("Div", {width, steps}), t.Scalar(FLT_MIN)});
  if (!is_affine) {
    return is_one ? Scaling{scale, t.Scalar(0, dtype), Attributes()} : Scaling{scale, "", {}};
  }
  const Value zero_point = t.Emit("Round", {t.Emit("Div", {below, scale})});
  return is_one ? Scaling{scale, t.Cast(zero_point, dtype), Attributes()}
                : Scaling{scale, zero_point, {}};
}

bool HasOneRange(const Translation& t) {
  const std::optional<Shape> range = t.known_shape(1);
  return range && *range == Shape::Filled(range->rank(), 1);
}

/// For the range in inputs 1 and 2.
Scaling GivenScaling(Translation& t, DType dtype) {
  if (t.constant(1).has_data() && t.constant(2).has_data()) {
    return ConstantScaling(t, t.constant(1), t.constant(2), dtype);
  }
  return ComputedScaling(t, t.input(1), t.input(2), dtype, HasOneRange(t));
}

Value ToCodes(Translation& t, const Scaling& scaling) {
  if (scaling.for_operator) {
    return t.Emit("QuantizeLinear", {t.input(0), scaling.scale, scaling.zero_point},
                  *scaling.for_operator);
  }
  const Encoding ends = EncodingOf({-1, 1}, t.output_type());
  Value steps = t.Emit("Round", {t.Emit("Div", {t.input(0), scaling.scale})});
  if (!scaling.zero_point.empty()) steps = t.Emit("Add", {steps, scaling.zero_point});
  return t.Cast(t.Emit("Clip", {steps, t.Scalar(ends.lowest), t.Scalar(ends.highest)}),
                t.output_type());
}

/// A signed type's range is given out symmetric.
Values WithRangeOf(Translation& t, const Value& codes, const Value& min, const Value& max) {
  if (t.output_type() == DType::kUint8) return {codes, min, max};
  const Value magnitude = t.Emit("Max", {t.Emit("Abs", {min}), t.Emit("Abs", {max})});
  return {codes, t.Emit("Neg", {magnitude}), magnitude};
}

Values QuantizeInRange(Translation& t) {
  return WithRangeOf(t, ToCodes(t, GivenScaling(t, t.output_type())), t.input(1), t.input(2));
}

Values QuantizeByExtremes(Translation& t) {
  const Value min = t.Reshape(t.Reduce("ReduceMin", t.input(0), {}, false), {1});
  const Value max = t.Reshape(t.Reduce("ReduceMax", t.input(0), {}, false), {1});
  const Value codes = t.output_type() == DType::kUint8
                          ? t.EmitMany(3, "DynamicQuantizeLinear", {t.input(0)})[0]
                          : ToCodes(t, ComputedScaling(t, min, max, t.output_type(), true));
  return WithRangeOf(t, codes, min, max);
}

Values QuantizeRows(Translation& t) {
  const int64_t first = t.Int("axis");
  Ints axes(first < 0 ? -first : t.rank(0) - first);
  std::iota(axes.begin(), axes.end(), first);
  if (t.Flag("by_pixel")) axes = {1};
  const Value min = axes.empty() ? t.input(0) : t.Reduce("ReduceMin", t.input(0), axes, true);
  const Value max = axes.empty() ? t.input(0) : t.Reduce("ReduceMax", t.input(0), axes, true);
  return WithRangeOf(t, ToCodes(t, ComputedScaling(t, min, max, t.output_type(), false)), min, max);
}

Values DequantizeCodes(Translation& t) {
  const std::vector<Edge>& in = t.node.inputs;
  const Node& source = t.graph().producer(in[0]);
  if (source.Is("_contrib_quantize_v2") && t.type(0) == DType::kUint8 && in[1].node == in[0].node) {
    // Runtimes fuse this only if it takes the very scale and zero point that come with the codes.
    const Values measured = t.EmitMany(3, "DynamicQuantizeLinear", {t.value(source.inputs[0])});
    return {t.Emit("DequantizeLinear", measured)};
  }
  const Scaling scaling = GivenScaling(t, t.type(0));
  if (scaling.for_operator) {
    Values inputs{t.input(0), scaling.scale};
    if (t.type(0) != DType::kInt32) inputs.push_back(scaling.zero_point);
    return {t.Emit("DequantizeLinear", inputs, *scaling.for_operator)};
  }
  Value steps = t.InputAs(0, DType::kFloat32);
  if (t.type(0) == DType::kUint8) steps = t.Emit("Sub", {steps, scaling.zero_point});
  return {t.Emit("Mul", {steps, scaling.scale})};
}

}  // namespace

REQUANT_EXPORT({"_contrib_quantize", QuantizeInRange}, {"_contrib_quantize_v2", QuantizeByExtremes},
               {"_requant_quantize_rows", QuantizeRows}, {"_contrib_dequantize", DequantizeCodes});

}  // namespace requant::onnx
