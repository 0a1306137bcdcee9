// The functions of one value of kernel/elementwise/elementwise.h, and the operators that apply any
// function.

#include "interop/onnx/export/operators/functions.h"

#include "operator/elementwise/elementwise.h"

namespace requant::onnx {
namespace {

/// The arguments of a function of one value.
struct Operand {
  Value Number(double value) const { return t.Scalar(value, dtype); }
  Value Of(const char* op, const Value& a) const { return t.Emit(op, {a}); }
  Value Of(const char* op, const Value& a, const Value& b) const { return t.Emit(op, {a, b}); }
  Value WithSign(const Value& size) const { return Of("Mul", Of("Sign", x), size); }

  Translation& t;
  Value x;
  float alpha;
  float beta;
  DType dtype;
};

using UnaryWriter = std::function<Value(const Operand&)>;

UnaryWriter PlainUnary(const char* op) {
  return [=](const Operand& o) { return o.t.Emit(op, {o.x}); };
}

UnaryWriter WithAlpha(const char* op) {
  return [=](const Operand& o) { return o.t.Emit(op, {o.x}, {{"alpha", o.alpha}}); };
}

Value Clip(const Operand& o) {
  Values inputs{o.x, std::isinf(o.alpha) && o.alpha < 0 ? "" : o.Number(o.alpha)};
  if (o.beta != INFINITY) inputs.push_back(o.Number(o.beta));
  return o.t.Emit("Clip", inputs);
}

/// In the order in which runtimes recognise it.
Value Gelu(const Operand& o) {
  const Value erf = o.t.Emit("Erf", {o.t.Emit("Div", {o.x, o.Number(std::sqrt(2.0))})});
  const Value twice = o.t.Emit("Mul", {o.x, o.t.Emit("Add", {erf, o.Number(1)})});
  return o.t.Emit("Mul", {twice, o.Number(0.5)});
}

Value GeluByTanh(const Operand& o) {
  const Value cubic = o.Of("Mul", o.Of("Pow", o.x, o.Number(3)), o.Number(0.044715));
  const Value inner = o.Of("Mul", o.Of("Add", o.x, cubic), o.Number(std::sqrt(2 / M_PI)));
  return o.Of("Mul", o.Of("Mul", o.x, o.Number(0.5)),
              o.Of("Add", o.Of("Tanh", inner), o.Number(1)));
}

UnaryWriter Times(double factor) {
  return [=](const Operand& o) { return o.Of("Mul", o.x, o.Number(factor)); };
}

/// In double, so that a power of the base gives a whole number.
UnaryWriter Logarithm(double base) {
  return [=](const Operand& o) {
    const Value natural = o.Of("Log", o.t.Cast(o.x, DType::kFloat64));
    return o.t.Cast(o.Of("Div", natural, o.t.Scalar(std::log(base), DType::kFloat64)), o.dtype);
  };
}

// These two keep their digits near 0.

Value ExpMinusOne(const Operand& o) {
  return o.Of("Mul", o.Of("Tanh", Times(0.5)(o)), o.Of("Add", o.Of("Exp", o.x), o.Number(1)));
}

Value LogOfOnePlus(const Operand& o) {
  const Value sum = o.Of("Add", o.x, o.Number(1));
  const Value log = o.Of("Log", sum);
  // The quotient undoes what the sum has rounded off.
  const Value corrected = o.Of("Mul", log, o.Of("Div", o.x, o.Of("Sub", sum, o.Number(1))));
  const Value near_zero = o.t.Emit("Where", {o.Of("Equal", sum, o.Number(1)), o.x, corrected});
  return o.t.Emit("Where", {o.Of("Less", o.Of("Abs", o.x), o.Number(0.5)), near_zero, log});
}

UnaryWriter SignedPower(double exponent) {
  return [=](const Operand& o) {
    return o.WithSign(o.Of("Pow", o.Of("Abs", o.x), o.Number(exponent)));
  };
}

/// Rounds up where the fraction passes `test` against a half.
Value Nearest(const Operand& o, const Value& x, const char* test) {
  const Value floor = o.Of("Floor", x);
  return o.Of("Add", floor, o.t.Cast(o.Of(test, o.Of("Sub", x, floor), o.Number(0.5)), o.dtype));
}

Value Around(const Operand& o) {
  if (o.alpha == 1) return o.Of("Round", o.x);
  return o.Of("Div", o.Of("Round", Times(o.alpha)(o)), o.Number(o.alpha));
}

Value SmoothL1(const Operand& o) {
  const double square = o.alpha * o.alpha;
  const Value size = o.Of("Abs", o.x);
  return o.t.Emit(
      "Where", {o.Of("Greater", size, o.Number(1 / square)),
                o.Of("Sub", size, o.Number(0.5 / square)), o.Of("Mul", Times(square / 2)(o), o.x)});
}

Value SwishOf(const Operand& o) { return o.Of("Mul", o.x, o.Of("Sigmoid", o.x)); }

const std::map<std::string, UnaryWriter> kUnary{
    {"abs", PlainUnary("Abs")},
    {"arccos", PlainUnary("Acos")},
    {"arccosh", PlainUnary("Acosh")},
    {"arcsin", PlainUnary("Asin")},
    {"arcsinh", PlainUnary("Asinh")},
    {"arctan", PlainUnary("Atan")},
    {"arctanh", PlainUnary("Atanh")},
    {"around", Around},
    {"cbrt", SignedPower(1.0 / 3)},
    {"ceil", PlainUnary("Ceil")},
    {"clip", Clip},
    {"cos", PlainUnary("Cos")},
    {"cosh", PlainUnary("Cosh")},
    {"degrees", Times(180 / M_PI)},
    {"elu", WithAlpha("Elu")},
    {"erf", PlainUnary("Erf")},
    {"exp", PlainUnary("Exp")},
    {"expm1", ExpMinusOne},
    {"floor", PlainUnary("Floor")},
    {"coarse_gelu", Gelu},
    {"coarse_swish", SwishOf},
    {"gelu", Gelu},
    {"gelu_tanh", GeluByTanh},
    {"hard_sigmoid",
     [](const Operand& o) {
       return o.t.Emit("HardSigmoid", {o.x}, {{"alpha", o.alpha}, {"beta", o.beta}});
     }},
    {"hard_swish", PlainUnary("HardSwish")},
    {"identity", [](const Operand& o) { return o.x; }},
    {"leaky", WithAlpha("LeakyRelu")},
    {"log", PlainUnary("Log")},
    {"log10", Logarithm(10)},
    {"log1p", LogOfOnePlus},
    {"log2", Logarithm(2)},
    {"log_sigmoid",
     [](const Operand& o) { return o.Of("Neg", o.Of("Softplus", o.Of("Neg", o.x))); }},
    {"logical_not",
     [](const Operand& o) { return o.t.Cast(o.Of("Equal", o.x, o.Number(0)), o.dtype); }},
    {"mish",
     [](const Operand& o) { return o.Of("Mul", o.x, o.Of("Tanh", o.Of("Softplus", o.x))); }},
    {"negative", PlainUnary("Neg")},
    {"radians", Times(M_PI / 180)},
    {"rcbrt", [](const Operand& o) { return o.Of("Reciprocal", SignedPower(1.0 / 3)(o)); }},
    {"reciprocal", PlainUnary("Reciprocal")},
    {"relu", PlainUnary("Relu")},
    {"rint", [](const Operand& o) { return Nearest(o, o.x, "Greater"); }},
    {"round",
     [](const Operand& o) { return o.WithSign(Nearest(o, o.Of("Abs", o.x), "GreaterOrEqual")); }},
    {"rsqrt", [](const Operand& o) { return o.t.Emit("Reciprocal", {o.t.Emit("Sqrt", {o.x})}); }},
    {"selu", PlainUnary("Selu")},
    {"sigmoid", PlainUnary("Sigmoid")},
    {"sign", PlainUnary("Sign")},
    {"sin", PlainUnary("Sin")},
    {"sinh", PlainUnary("Sinh")},
    {"smooth_l1", SmoothL1},
    {"softrelu", PlainUnary("Softplus")},
    {"softsign", PlainUnary("Softsign")},
    {"sqrt", PlainUnary("Sqrt")},
    {"square",
     [](const Operand& o) {
       return o.t.Emit("Mul", {o.x, o.x});
     }},
    {"swish", SwishOf},
    {"tan", PlainUnary("Tan")},
    {"tanh", PlainUnary("Tanh")},
    {"trunc", [](const Operand& o) { return o.WithSign(o.Of("Floor", o.Of("Abs", o.x))); }},
};

Value EmitUnary(Translation& t, const kernel::Unary& unary, const Value& x,
                DType dtype = DType::kFloat32) {
  const std::string& name = unary.name();
  const Operand o{t, x, unary.alpha(), unary.beta(), dtype};
  if (!IsFloating(dtype)) {
    if (name == "relu") return o.Of("Max", x, o.Number(0));
    for (const char* rounding : {"around", "ceil", "floor", "rint", "round", "trunc"}) {
      if (name == rounding) return x;
    }
  }
  if (const auto found = kUnary.find(name); found != kUnary.end()) return found->second(o);
  return name[0] == 'r' ? EmitBinary(t, name.substr(1), o.Number(o.alpha), x)
                        : EmitBinary(t, name, x, o.Number(o.alpha));
}

Values CastToOutputType(Translation& t) { return {t.InputAs(0, t.output_type())}; }

Values ApplyUnary(Translation& t) {
  const DType work = WorkingType(t.type(0));
  const Value result = EmitUnary(t, UnaryOf(t.node).value(), t.InputAs(0, work), work);
  return {t.Convert(result, work, t.output_type())};
}

/// A quotient of integers may be a float.
DType OperandType(const Translation& t, DType common) {
  return IsFloating(t.output_type()) ? t.output_type() : common;
}

Values ApplyBinary(Translation& t) {
  const DType dtype = OperandType(t, CommonType(t.type(0), t.type(1)));
  return {EmitBinary(t, BinaryOf(t.node).value(), t.InputAs(0, dtype), t.InputAs(1, dtype), dtype,
                     t.output_type())};
}

Values ApplyWithScalar(Translation& t) {
  const auto& [function, scalar_comes_first] = *FamilyOf<WithScalar>(t.node);
  // The scalar need not fit the data's type.
  const DType common = OperandType(t, TypeWithScalar(t.node, t.type(0)));
  const DType dtype = SizeOf(common) < 4 ? DType::kInt64 : common;
  Values operands{t.InputAs(0, dtype), t.Scalar(t.node.param<ScalarParam>().scalar, dtype)};
  if (scalar_comes_first) std::swap(operands[0], operands[1]);
  return {EmitBinary(t, function, operands[0], operands[1], dtype, t.output_type())};
}

Values ApplyFunction(Translation& t) {
  const kernel::Function function = FunctionOf(t.node);
  Values values{t.input(0)};
  for (const kernel::Function::Step& step : function.steps()) {
    const std::optional<kernel::Unary>& unary = step.unary;
    values.push_back(unary ? EmitUnary(t, *unary, values[step.left])
                           : EmitBinary(t, step.text.substr(0, step.text.find(' ')),
                                        values[step.left], values[step.right]));
  }
  return {values.back()};
}

/// A list of slopes is for axis 1.
Values LeakyRelu(Translation& t) {
  if (UnaryOf(t.node)) return ApplyUnary(t);
  const Shape gamma = t.shape(1);
  if (gamma.rank() != 1 || gamma[0] == 1 || t.rank(0) <= 2) return SameAs("PRelu")(t);
  Ints extents(t.rank(0) - 1, 1);
  extents[0] = gamma[0];
  const Value slopes = t.constant(1).has_data() ? t.Constant(t.constant(1).Reshaped(Shape(extents)))
                                                : t.Reshape(t.input(1), extents);
  return {t.Emit("PRelu", {t.input(0), slopes})};
}

Values AddAll(Translation& t) {
  if (IsFloating(t.type(0))) return SameAs("Sum")(t);
  Value sum = t.input(0);
  for (int index = 1; index < static_cast<int>(t.node.inputs.size()); ++index) {
    sum = EmitBinary(t, "add", sum, t.input(index), t.type(0), t.type(0));
  }
  return {sum};
}

}  // namespace

const Translator* FunctionTranslatorOf(const Node& node) {
  static const Translator kApplyWithScalar = ApplyWithScalar;
  static const Translator kApplyUnary = ApplyUnary;
  static const Translator kApplyBinary = ApplyBinary;
  if (FamilyOf<WithScalar>(node) != nullptr) return &kApplyWithScalar;
  if (UnaryOf(node)) return &kApplyUnary;
  return BinaryOf(node).has_value() ? &kApplyBinary : nullptr;
}

REQUANT_EXPORT({"_requant_function", ApplyFunction}, {"LeakyReLU", LeakyRelu}, {"add_n", AddAll},
               {"Cast", CastToOutputType}, {"_requant_cast", CastToOutputType});

}  // namespace requant::onnx
