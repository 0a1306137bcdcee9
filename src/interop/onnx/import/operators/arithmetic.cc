// Arithmetic, comparisons, logic and casts. A float meets a one-element constant in a scalar
// operator, since a chain of those becomes one table in int8.

#include <cmath>

#include "core/dtype.h"
#include "interop/onnx/import/node_import.h"

namespace requant::onnx {
namespace {

bool IsFloat(const NodeImport& node, Edge edge) { return node.dtype(edge) == DType::kFloat32; }

/// The value of `edge`, if it is one constant number whose axes add none to the float `data`.
std::optional<double> ScalarBeside(const NodeImport& node, Edge edge, Edge data) {
  if (!IsFloat(node, data) || node.is_constant(data)) return std::nullopt;
  const std::optional<Tensor> value = node.constant(edge);
  if (!value || value->size() != 1) return std::nullopt;
  const int rank = value->shape().rank();
  if (rank > 0 && node.rank(data).value_or(0) < rank) return std::nullopt;
  return value->ToVector<double>()[0];
}

/// Our operators for one function: of two tensors, and with a scalar second and first.
struct Spellings {
  const char* broadcasting;
  const char* scalar_second;
  const char* scalar_first = scalar_second;

  Edge Emit(NodeImport& node, Edge a, Edge b) const {
    if (node.dtype(a) == node.dtype(b)) {
      if (const std::optional<double> scalar = ScalarBeside(node, b, a)) {
        return node.Emit(scalar_second, {a}, {{"scalar", *scalar}});
      }
      if (const std::optional<double> scalar = ScalarBeside(node, a, b)) {
        return node.Emit(scalar_first, {b}, {{"scalar", *scalar}});
      }
    }
    return node.Emit(broadcasting, {a, b});
  }

  Edge EmitForAll(NodeImport& node) const {
    Edge result = node.input(0);
    for (int index = 1; index < node.num_inputs(); ++index) {
      result = Emit(node, result, node.input(index));
    }
    return result;
  }
};

constexpr Spellings kAdd{"broadcast_add", "_plus_scalar"};
constexpr Spellings kMaximum{"broadcast_maximum", "_maximum_scalar"};
constexpr Spellings kMinimum{"broadcast_minimum", "_minimum_scalar"};
constexpr Spellings kPower{"broadcast_power", "_power_scalar", "_rpower_scalar"};

Translation OfTwo(const Spellings& spellings) {
  return [=](NodeImport& node) {
    if (node.num_inputs() != 2) Fail("it has {} inputs, but takes 2", node.num_inputs());
    node.SetOutput(0, spellings.EmitForAll(node));
  };
}

Translation OfMany(const Spellings& spellings) {
  return [=](NodeImport& node) { node.SetOutput(0, spellings.EmitForAll(node)); };
}

void Mean(NodeImport& node) {
  node.Return("_div_scalar", {kAdd.EmitForAll(node)}, {{"scalar", node.num_inputs()}});
}

Edge As(NodeImport& node, Edge edge, DType dtype) {
  if (node.dtype(edge) == dtype) return edge;
  return node.Emit(dtype == DType::kFloat64 ? "_requant_cast" : "Cast", {edge}, {{"dtype", dtype}});
}

void Pow(NodeImport& node) {
  const Edge base = node.input(0);
  const Edge exponent = node.input(1);
  const std::optional<double> scalar = ScalarBeside(node, exponent, base);
  if (scalar == 0.5) return node.Return("sqrt", {base});
  if (scalar == 2) return node.Return("square", {base});
  if (scalar == 3) return node.Return("broadcast_mul", {node.Emit("square", {base}), base});
  // float32 would lose the last digits of an integer's power.
  const bool needs_float = IsFloating(node.dtype(exponent)) && !IsFloating(node.dtype(base));
  const DType common = needs_float ? DType::kFloat64 : node.dtype(base);
  const Edge power = kPower.Emit(node, As(node, base, common), As(node, exponent, common));
  node.SetOutput(0, As(node, power, node.dtype(base)));
}

void Mod(NodeImport& node) {
  if (node.flag("fmod")) return node.Return("_npi_fmod", node.inputs());
  const Edge rest = node.Emit("broadcast_mod", node.inputs());
  if (!IsFloating(node.dtype(rest))) return node.SetOutput(0, rest);
  // For a divisor of 0, MXNet's operator gives 0.
  node.Return("_npi_where", {node.input(1), rest, node.Scalar(NAN)});
}

void Clip(NodeImport& node) {
  Edge data = node.input(0);
  float lower = -INFINITY;
  float upper = INFINITY;
  const auto take = [&](int input, const char* attribute, float& bound) {
    if (node.opset() < 11) bound = node.attr(attribute, bound);
    if (!node.has_input(input)) return true;
    const std::optional<Tensor> value = node.constant(node.input(input));
    if (value && value->size() == 1) bound = value->ToVector<float>()[0];
    return value && value->size() == 1 && IsFloat(node, data);
  };
  const bool is_wide = node.dtype(data) == DType::kFloat64 && node.opset() >= 11;
  if (!is_wide && take(1, "min", lower) && take(2, "max", upper) &&
      (lower <= upper || node.opset() < 11)) {
    return node.Return("clip", {data}, {{"a_min", std::min(lower, upper)}, {"a_max", upper}});
  }
  if (node.has_input(1)) data = kMaximum.Emit(node, data, node.input(1));
  if (node.has_input(2)) data = kMinimum.Emit(node, data, node.input(2));
  node.SetOutput(0, data);
}

void BitShift(NodeImport& node) {
  const auto direction = node.RequireAttr<std::string>("direction");
  if (direction != "LEFT" && direction != "RIGHT") {
    Fail("direction is '{}', but must be LEFT or RIGHT", direction);
  }
  node.Return(direction == "LEFT" ? "_npi_bitwise_left_shift" : "_npi_bitwise_right_shift",
              node.inputs());
}

void IsInf(NodeImport& node) {
  const bool positive = node.flag("detect_positive", true);
  const bool negative = node.flag("detect_negative", true);
  if (!positive && !negative) return node.Return("_npi_less", {node.input(0), node.input(0)});
  node.Return(!negative  ? "_npi_isposinf"
              : positive ? "_npi_isinf"
                         : "_npi_isneginf",
              node.inputs());
}

void Cast(NodeImport& node) {
  node.Ignore({"saturate", "round_mode"});  // These are for 8-bit floats.
  const DType dtype = node.op_type() == "CastLike" ? node.dtype(node.input(1))
                                                   : ComputedType(node.RequireAttr<int64_t>("to"));
  node.SetOutput(0, As(node, node.input(0), dtype));
}

const ImportTable kArithmeticImports{
    {"Add", OfTwo(kAdd)},
    {"Sub", OfTwo({"broadcast_sub", "_minus_scalar", "_rminus_scalar"})},
    {"Mul", OfTwo({"broadcast_mul", "_mul_scalar"})},
    {"Div", OfTwo({"broadcast_div", "_div_scalar", "_rdiv_scalar"})},
    {"Sum", OfMany(kAdd)},
    {"Max", OfMany(kMaximum)},
    {"Min", OfMany(kMinimum)},
    {"Mean", Mean},
    {"Pow", Pow},
    {"Mod", Mod},
    {"Clip", Clip},
    {"Equal", Direct("_npi_equal")},
    {"Less", Direct("_npi_less")},
    {"LessOrEqual", Direct("_npi_less_equal")},
    {"Greater", Direct("_npi_greater")},
    {"GreaterOrEqual", Direct("_npi_greater_equal")},
    {"And", Direct("_npi_logical_and")},
    {"Or", Direct("_npi_logical_or")},
    {"Xor", Direct("_npi_logical_xor")},
    {"Not", Direct("_npi_logical_not")},
    {"BitwiseAnd", Direct("_npi_bitwise_and")},
    {"BitwiseOr", Direct("_npi_bitwise_or")},
    {"BitwiseXor", Direct("_npi_bitwise_xor")},
    {"BitwiseNot", Direct("_npi_bitwise_not")},
    {"BitShift", BitShift},
    {"IsNaN", Direct("_npi_isnan")},
    {"IsInf", IsInf},
    {"Where", Direct("_npi_where")},
    {"Cast", Cast},
    {"CastLike", Cast},
};

}  // namespace
}  // namespace requant::onnx
