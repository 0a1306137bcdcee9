#include "kernel/elementwise/double_functions.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

namespace requant::kernel {
namespace doubles {
namespace {

template <double (*kFunction)(double)>
void OfOne(double* a, const double* /*b*/, int64_t count) {
  std::transform(a, a + count, a, kFunction);
}

template <double (*kFunction)(double, double)>
void OfTwo(double* a, const double* b, int64_t count) {
  std::transform(a, a + count, b, a, kFunction);
}

template <template <class> class Operator>
double Apply(double a, double b) {
  return static_cast<double>(Operator<double>()(a, b));
}

double Maximum(double a, double b) { return a < b || std::isnan(b) ? b : a; }
double Minimum(double a, double b) { return b < a || std::isnan(b) ? b : a; }

/// Has the divisor's sign. As in MXNet, it is 0 for a divisor of 0.
double Modulo(double a, double b) {
  if (b == 0) return 0;
  const double rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

double Negative(double x) { return -x; }
double Sign(double x) { return x < 0 ? -1 : (x > 0 ? 1 : 0); }
double Reciprocal(double x) { return 1 / x; }
double Relu(double x) { return std::max(x, 0.0); }
double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double Square(double x) { return x * x; }
double ReciprocalSqrt(double x) { return 1 / std::sqrt(x); }
double ReciprocalCbrt(double x) { return 1 / std::cbrt(x); }
double Degrees(double x) { return x * (180 / M_PI); }
double Radians(double x) { return x * (M_PI / 180); }
double RoundTiesDown(double x) {
  return x - std::floor(x) <= std::ceil(x) - x ? std::floor(x) : std::ceil(x);
}
double RoundTiesToEven(double x, double steps) { return std::rint(x * steps) / steps; }
double FloorDivide(double a, double b) { return std::floor(a / b); }
double Xor(double a, double b) { return (a != 0) != (b != 0) ? 1 : 0; }
double Not(double x) { return x == 0 ? 1 : 0; }
double Leaky(double x, double slope) { return x < 0 ? x * slope : x; }
double Elu(double x, double alpha) { return x > 0 ? x : alpha * std::expm1(x); }
double Selu(double x) { return 1.0507009873554805 * Elu(x, 1.6732632423543772); }
double Softsign(double x) { return x / (1 + std::abs(x)); }
double Softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double LogSigmoid(double x) { return -Softplus(-x); }
double Mish(double x) { return x * std::tanh(Softplus(x)); }
double Gelu(double x) { return 0.5 * x * std::erfc(-x * M_SQRT1_2); }
double GeluByTanh(double x) {
  return x * Sigmoid(2 * std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
}
double SmoothL1(double x, double sigma) {
  const double square = sigma * sigma;
  return std::abs(x) > 1 / square ? std::abs(x) - 0.5 / square : 0.5 * x * x * square;
}
double IsFinite(double x) { return std::isfinite(x) ? 1 : 0; }
double IsNan(double x) { return std::isnan(x) ? 1 : 0; }
double IsInfinite(double x) { return std::isinf(x) ? 1 : 0; }
double IsPlusInfinity(double x) { return x == HUGE_VAL ? 1 : 0; }
double IsMinusInfinity(double x) { return x == -HUGE_VAL ? 1 : 0; }

const std::map<std::string, DoubleLoop>& Loops() {
  static const std::map<std::string, DoubleLoop> kLoops{
      {"abs", OfOne<std::fabs>},
      {"add", OfTwo<Apply<std::plus>>},
      {"and", OfTwo<Apply<std::logical_and>>},
      {"arccos", OfOne<std::acos>},
      {"arccosh", OfOne<std::acosh>},
      {"arcsin", OfOne<std::asin>},
      {"arcsinh", OfOne<std::asinh>},
      {"arctan", OfOne<std::atan>},
      {"arctan2", OfTwo<std::atan2>},
      {"arctanh", OfOne<std::atanh>},
      {"around", OfTwo<RoundTiesToEven>},
      {"cbrt", OfOne<std::cbrt>},
      {"ceil", OfOne<std::ceil>},
      {"copysign", OfTwo<std::copysign>},
      {"cos", OfOne<std::cos>},
      {"cosh", OfOne<std::cosh>},
      {"degrees", OfOne<Degrees>},
      {"div", OfTwo<Apply<std::divides>>},
      {"elu", OfTwo<Elu>},
      {"equal", OfTwo<Apply<std::equal_to>>},
      {"erf", OfOne<std::erf>},
      {"exp", OfOne<std::exp>},
      {"expm1", OfOne<std::expm1>},
      {"floor", OfOne<std::floor>},
      {"floor_divide", OfTwo<FloorDivide>},
      {"fmod", OfTwo<std::fmod>},
      {"gelu", OfOne<Gelu>},
      {"gelu_tanh", OfOne<GeluByTanh>},
      {"greater", OfTwo<Apply<std::greater>>},
      {"greater_equal", OfTwo<Apply<std::greater_equal>>},
      {"hypot", OfTwo<std::hypot>},
      {"isfinite", OfOne<IsFinite>},
      {"isinf", OfOne<IsInfinite>},
      {"isnan", OfOne<IsNan>},
      {"isneginf", OfOne<IsMinusInfinity>},
      {"isposinf", OfOne<IsPlusInfinity>},
      {"leaky", OfTwo<Leaky>},
      {"less", OfTwo<Apply<std::less>>},
      {"less_equal", OfTwo<Apply<std::less_equal>>},
      {"log", OfOne<std::log>},
      {"log10", OfOne<std::log10>},
      {"log1p", OfOne<std::log1p>},
      {"log2", OfOne<std::log2>},
      {"log_sigmoid", OfOne<LogSigmoid>},
      {"logical_not", OfOne<Not>},
      {"maximum", OfTwo<Maximum>},
      {"minimum", OfTwo<Minimum>},
      {"mish", OfOne<Mish>},
      {"mod", OfTwo<Modulo>},
      {"mul", OfTwo<Apply<std::multiplies>>},
      {"negative", OfOne<Negative>},
      {"not_equal", OfTwo<Apply<std::not_equal_to>>},
      {"or", OfTwo<Apply<std::logical_or>>},
      {"power", OfTwo<std::pow>},
      {"radians", OfOne<Radians>},
      {"rcbrt", OfOne<ReciprocalCbrt>},
      {"reciprocal", OfOne<Reciprocal>},
      {"relu", OfOne<Relu>},
      {"rint", OfOne<RoundTiesDown>},
      {"round", OfOne<std::round>},
      {"rsqrt", OfOne<ReciprocalSqrt>},
      {"selu", OfOne<Selu>},
      {"sigmoid", OfOne<Sigmoid>},
      {"sign", OfOne<Sign>},
      {"sin", OfOne<std::sin>},
      {"sinh", OfOne<std::sinh>},
      {"smooth_l1", OfTwo<SmoothL1>},
      {"softrelu", OfOne<Softplus>},
      {"softsign", OfOne<Softsign>},
      {"sqrt", OfOne<std::sqrt>},
      {"square", OfOne<Square>},
      {"sub", OfTwo<Apply<std::minus>>},
      {"tan", OfOne<std::tan>},
      {"tanh", OfOne<std::tanh>},
      {"trunc", OfOne<std::trunc>},
      {"xor", OfTwo<Xor>},
  };
  return kLoops;
}

}  // namespace
}  // namespace doubles

DoubleLoop FindDoubleLoop(const std::string& name) {
  const auto found = doubles::Loops().find(name);
  return found != doubles::Loops().end() ? found->second : nullptr;
}

}  // namespace requant::kernel
