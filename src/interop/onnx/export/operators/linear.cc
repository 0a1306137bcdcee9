// Quantization by a scale and a zero point. What this opset's operators lack is spelled out.

#include <numeric>

#include "core/dtype.h"
#include "graph/rewrite.h"
#include "interop/onnx/export/opset.h"
#include "interop/onnx/export/translation.h"
#include "kernel/grouped/weights.h"

namespace requant::onnx {
namespace {

enum Input { kData, kScale, kZeroPoint };

bool IsOneNumber(const Translation& t, int input) {
  const std::optional<Shape> shape = t.known_shape(input);
  return !t.Has("axis") || (shape && *shape == Shape::Filled(shape->rank(), 1));
}

Value AsScalar(Translation& t, int input) {
  const Tensor value = t.constant(input);
  return value.has_data() ? t.Constant(value.Reshaped({})) : t.Reshape(t.input(input), {});
}

/// Nothing if the ONNX operator does not take the node's scales.
std::optional<Value> ByOperator(Translation& t, const std::string& op) {
  if (!Is8Bit(t.type(kZeroPoint)) || t.Int("block_size") > 0 ||
      IsOneNumber(t, kScale) != IsOneNumber(t, kZeroPoint)) {
    return std::nullopt;
  }
  if (!IsOneNumber(t, kScale)) return t.Emit(op, t.inputs(), {{"axis", t.Int("axis")}});
  return t.Emit(op, {t.input(kData), AsScalar(t, kScale), AsScalar(t, kZeroPoint)});
}

/// The scale or the zero point as floats that broadcast against the data.
Value Spread(Translation& t, int input) {
  if (IsOneNumber(t, input)) return t.Cast(AsScalar(t, input), DType::kFloat32);
  const Value values = t.InputAs(input, DType::kFloat32);
  const int64_t axis = t.Axis(kData, t.Int("axis"));
  if (const auto block = static_cast<double>(t.Int("block_size")); block > 0) {
    const Value count = t.Squeeze(t.Extent(t.input(kData), axis), {0});
    const Value places =
        t.Emit("Range", {t.Scalar(0, DType::kInt64), count, t.Scalar(1, DType::kInt64)});
    const Value blocks = t.Emit("Div", {places, t.Scalar(block, DType::kInt64)});
    return t.Emit("Gather", {values, blocks}, {{"axis", axis}});
  }
  Ints later(t.rank(kData) - axis - 1);
  std::iota(later.begin(), later.end(), 1);
  return t.Unsqueeze(values, later);
}

Values QuantizeLinear(Translation& t) {
  if (t.type(kData) == DType::kFloat32) {
    if (const std::optional<Value> codes = ByOperator(t, "QuantizeLinear")) return {*codes};
  }
  const Value steps = t.Emit("Div", {t.InputAs(kData, DType::kFloat32), Spread(t, kScale)});
  const Value codes = t.Emit("Add", {t.Emit("Round", {steps}), Spread(t, kZeroPoint)});
  // The largest float below 2^31, saturated to the type.
  const auto end = [&](double sign) {
    const Tensor far({}, std::vector{sign * 0x1.fffffep30});
    return t.Constant(far.As(t.output_type()).As(DType::kFloat32));
  };
  return {t.Cast(t.Emit("Clip", {codes, end(-1), end(1)}), t.output_type())};
}

/// Weights in blocks are worth a later opset, in which they take 4 bits if they fit.
std::optional<Value> BlockedWeights(Translation& t) {
  const Tensor codes = t.constant(kData);
  const Tensor zero_points = t.constant(kZeroPoint);
  if (t.Int("block_size") == 0 || !codes.has_data() || !zero_points.has_data() ||
      codes.dtype() != DType::kUint8 || t.known_shape(kScale) != zero_points.shape()) {
    return std::nullopt;
  }
  Attributes attributes{
      {"axis", t.Int("axis")}, {"block_size", t.Int("block_size")}, {kLeastOpsetNote, int64_t{21}}};
  const Readers readers(t.graph());
  const auto may_narrow = [&](int input, const Tensor& value) {
    return readers.Sole(t.node.inputs[input]) &&
           kernel::FitNibbles(value.data<uint8_t>(), value.size(), 0);
  };
  if (may_narrow(kData, codes) && may_narrow(kZeroPoint, zero_points)) {
    attributes[kUint4InputsNote] = Ints{kData, kZeroPoint};
  }
  return t.Emit("DequantizeLinear", t.inputs(), attributes);
}

Values DequantizeLinear(Translation& t) {
  if (const std::optional<Value> real = BlockedWeights(t)) return {*real};
  if (const std::optional<Value> real = ByOperator(t, "DequantizeLinear")) return {*real};
  const Value steps = t.Emit("Sub", {t.InputAs(kData, DType::kFloat32), Spread(t, kZeroPoint)});
  return {t.Emit("Mul", {steps, Spread(t, kScale)})};
}

/// Those of the two ends are those of all that lies between.
Values RangeToLinear(Translation& t) {
  const Value ends = t.Join({t.Reshape(t.input(0), {1}), t.Reshape(t.input(1), {1})});
  const Values measured = t.EmitMany(3, "DynamicQuantizeLinear", {ends});
  return {measured[1], measured[2]};
}

Values LinearToRange(Translation& t) {
  const Value scale = t.Reshape(t.input(0), {1});
  const Value zero_point = t.Reshape(t.InputAs(1, DType::kFloat32), {1});
  const auto real = [&](double code) {
    return t.Emit("Mul", {t.Emit("Sub", {t.Scalar(code), zero_point}), scale});
  };
  return {real(0), real(UINT8_MAX)};
}

}  // namespace

REQUANT_EXPORT({"_requant_quantize_linear", QuantizeLinear},
               {"_requant_dequantize_linear", DequantizeLinear},
               {"_requant_range_to_linear", RangeToLinear},
               {"_requant_linear_to_range", LinearToRange});

}  // namespace requant::onnx
