// What SpellAsQdq leaves of quantization: the borders between floats and codes, and the layers
// with ranges by row.

#include <algorithm>
#include <cfloat>
#include <numeric>

#include "graph/forward.h"
#include "graph_pass/quantize/quantized_edge.h"
#include "interop/onnx/export/expression.h"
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
  const Scaling scaling = ComputedScaling(t, min, max, t.output_type(), false);
  if (t.output_type() != DType::kUint8) return WithRangeOf(t, ToCodes(t, scaling), min, max);
  // One operator rounds, clips and casts, and tells runtimes that these are codes.
  const Value steps = Expression(t, t.input(0)) / scaling.scale + scaling.zero_point;
  return {t.Emit("QuantizeLinear", {steps, t.Scalar(1), t.Scalar(0, DType::kUint8)}), min, max};
}

/// A layer's dequantized weight, with a column for each output.
Value WeightColumns(Translation& t, const std::vector<float>& scales) {
  const auto dequantized = [&](const Value& codes, int64_t axis) {
    const Tensor zeros({static_cast<int64_t>(scales.size())}, std::vector<int8_t>(scales.size()));
    return t.Emit("DequantizeLinear", {codes, Expression::Of(t, scales), t.Constant(zeros)},
                  {{"axis", axis}});
  };
  const auto reads_it = [&](const Node& node) {
    return &node != &t.node &&
           std::find(node.inputs.begin(), node.inputs.end(), t.node.inputs[1]) != node.inputs.end();
  };
  // One that is shared is stored once, and runtimes transpose its codes on loading. OpenVINO keeps
  // to integers only with the two nodes in this order.
  if (std::any_of(t.graph().nodes.begin(), t.graph().nodes.end(), reads_it))
    return t.Transpose(dequantized(t.input(1), 0), {1, 0});
  const Tensor columns = Evaluate(Node::Call("transpose", t.node.name, {}), {t.constant(1)})[0];
  return dequantized(t.Constant(columns), 1);
}

/// Integer kernels take one range for all the data. So they multiply the bare codes q, and each
/// row's scale s and zero point z come afterwards: s (q - z) W = s (q W - z sum(W)).
Values RowLayerInIntegers(Translation& t) {
  const auto constants = [&](int operand) {
    const QuantizedEdge codes = QuantizedOperand(t.node, operand);
    std::vector<Tensor> parts;
    for (const Edge part : codes.edges()) parts.push_back(t.graph().producer(part).value);
    return parts;
  };
  const std::vector<Tensor> weight = constants(1);
  const int64_t outputs = weight[0].shape()[0];
  const int64_t inputs = weight[0].shape()[1];
  std::vector<float> scales(outputs);
  std::vector<float> sums(outputs);
  for (int64_t i = 0; i < outputs; ++i) {
    const int64_t range = weight[1].size() > 1 ? i : 0;
    const int8_t* codes = weight[0].data<int8_t>() + i * inputs;
    scales[i] =
        EncodingOf({weight[1].data<float>()[range], weight[2].data<float>()[range]}, DType::kInt8)
            .scale;
    sums[i] = static_cast<float>(std::accumulate(codes, codes + inputs, int64_t{0})) * scales[i];
  }

  const bool flattens = t.Flag("flatten") && !(t.known_shape(0) && t.rank(0) == 2);
  const auto rows = [&](Edge edge) {
    return flattens ? t.Emit("Flatten", {t.value(edge)}) : t.value(edge);
  };
  const QuantizedEdge data = QuantizedOperand(t.node, 0);
  const Scaling scaling = ComputedScaling(t, rows(data.min), rows(data.max), DType::kUint8, false);
  const Value left =
      t.Emit("DequantizeLinear", {rows(data.data), t.Scalar(1), t.Scalar(0, DType::kUint8)});
  const Expression product = Expression(t, left).Apply("MatMul", WeightColumns(t, scales));
  const Expression result =
      (product - Expression::Of(t, sums) * scaling.zero_point) * scaling.scale;
  if (!WeightInfoOf(t.node).has_bias) return {result};
  return {result + t.Constant(Evaluate(Node::Call("_contrib_dequantize", t.node.name, {}),
                                       constants(2))[0])};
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
               {"_requant_quantize_rows", QuantizeRows}, {"_contrib_dequantize", DequantizeCodes},
               {"_requant_row_fully_connected", RowLayerInIntegers});

}  // namespace requant::onnx
