// The elementwise functions of kernel/elementwise.h, and the operators that apply them.

#include "io/onnx/export/functions.h"

#include "io/text.h"
#include "operator/tensor/elementwise.h"

namespace requant::onnx {
namespace {

/// The arguments of a function of one value.
struct Operand {
  Value Number(double value) const { return t.Scalar(value, dtype); }

  Translation& t;
  Value x;
  float alpha;
  float beta;
  DType dtype;
};

using UnaryWriter = std::function<Value(const Operand&)>;

UnaryWriter Plain(const char* op) {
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

const std::map<std::string, UnaryWriter> kUnary{
    {"abs", Plain("Abs")},
    {"clip", Clip},
    {"elu", WithAlpha("Elu")},
    {"erf", Plain("Erf")},
    {"exp", Plain("Exp")},
    {"gelu", Gelu},
    {"hard_sigmoid",
     [](const Operand& o) {
       return o.t.Emit("HardSigmoid", {o.x}, {{"alpha", o.alpha}, {"beta", o.beta}});
     }},
    {"hard_swish", Plain("HardSwish")},
    {"identity", [](const Operand& o) { return o.x; }},
    {"leaky", WithAlpha("LeakyRelu")},
    {"log", Plain("Log")},
    {"negative", Plain("Neg")},
    {"relu", Plain("Relu")},
    {"rsqrt", [](const Operand& o) { return o.t.Emit("Reciprocal", {o.t.Emit("Sqrt", {o.x})}); }},
    {"selu", Plain("Selu")},
    {"sigmoid", Plain("Sigmoid")},
    {"softrelu", Plain("Softplus")},
    {"softsign", Plain("Softsign")},
    {"sqrt", Plain("Sqrt")},
    {"square",
     [](const Operand& o) {
       return o.t.Emit("Mul", {o.x, o.x});
     }},
    {"swish",
     [](const Operand& o) {
       return o.t.Emit("Mul", {o.x, o.t.Emit("Sigmoid", {o.x})});
     }},
    {"tanh", Plain("Tanh")},
};

const std::map<std::string, std::string> kBinary{
    {"add", "Add"},     {"div", "Div"}, {"leaky", "PRelu"}, {"maximum", "Max"},
    {"minimum", "Min"}, {"mul", "Mul"}, {"power", "Pow"},   {"sub", "Sub"}};

bool IsReversed(const std::string& name) {
  return StartsWith(name, "r") && kBinary.count(name.substr(1)) > 0;
}

Values ApplyUnary(Translation& t) {
  const kernel::Unary unary = UnaryOf(t.node).value();
  return {EmitUnary(t, unary.name(), t.input(0), unary.alpha(), unary.beta(), t.type(0))};
}

Values ApplyBinary(Translation& t) {
  return {EmitBinary(t, *AttrOf<FBinary>(t.node), t.input(0), t.input(1))};
}

Values ApplyFunction(Translation& t) {
  const kernel::Function function = FunctionOf(t.node);
  Values values{t.input(0)};
  for (const kernel::Function::Step& step : function.steps()) {
    const std::optional<kernel::Unary>& unary = step.unary;
    values.push_back(
        unary ? EmitUnary(t, unary->name(), values[step.left], unary->alpha(), unary->beta())
              : EmitBinary(t, step.text.substr(0, step.text.find(' ')), values[step.left],
                           values[step.right]));
  }
  return {values.back()};
}

/// A list of slopes is for axis 1.
Values LeakyRelu(Translation& t) {
  if (UnaryOf(t.node)) return ApplyUnary(t);
  const Shape& gamma = t.shape(1);
  if (gamma.rank() != 1 || gamma[0] == 1 || t.rank(0) <= 2) return SameAs("PRelu")(t);
  Ints extents(t.rank(0) - 1, 1);
  extents[0] = gamma[0];
  const Value slopes = t.constant(1).has_data() ? t.Constant(t.constant(1).Reshaped(Shape(extents)))
                                                : t.Reshape(t.input(1), extents);
  return {t.Emit("PRelu", {t.input(0), slopes})};
}

}  // namespace

Value EmitUnary(Translation& t, const std::string& name, const Value& x, float alpha, float beta,
                DType dtype) {
  const Operand operand{t, x, alpha, beta, dtype};
  if (const auto found = kUnary.find(name); found != kUnary.end()) return found->second(operand);
  return IsReversed(name) ? EmitBinary(t, name.substr(1), operand.Number(alpha), x)
                          : EmitBinary(t, name, x, operand.Number(alpha));
}

Value EmitBinary(Translation& t, const std::string& name, const Value& a, const Value& b) {
  const auto found = kBinary.find(name);
  if (found == kBinary.end()) Fail("the function '{}' has no ONNX form", name);
  return t.Emit(found->second, {a, b});
}

const Translator* FunctionTranslatorOf(const Node& node) {
  static const Translator kApplyUnary = ApplyUnary;
  static const Translator kApplyBinary = ApplyBinary;
  if (const std::optional<kernel::Unary> unary = UnaryOf(node)) {
    const std::string& name = unary->name();
    const bool is_known = kUnary.count(name) > 0 || kBinary.count(name) > 0 || IsReversed(name);
    return is_known ? &kApplyUnary : nullptr;
  }
  const std::string* binary = AttrOf<FBinary>(node);
  return binary != nullptr && kBinary.count(*binary) > 0 ? &kApplyBinary : nullptr;
}

REQUANT_EXPORT({"_requant_function", ApplyFunction}, {"LeakyReLU", LeakyRelu},
               {"add_n", SameAs("Sum")},
               {"Cast", [](Translation& t) { return Values{t.InputAs(0, t.output_type())}; }});

}  // namespace requant::onnx
