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
double IsNan(double x) { return std::isnan(x) ? 1 : 0; }
double IsInfinite(double x) { return std::isinf(x) ? 1 : 0; }
double IsPlusInfinity(double x) { return x == HUGE_VAL ? 1 : 0; }
double IsMinusInfinity(double x) { return x == -HUGE_VAL ? 1 : 0; }

const std::map<std::string, DoubleLoop>& Loops() {
  static const std::map<std::string, DoubleLoop> kLoops{
      {"abs", OfOne<std::fabs>},
      {"add", OfTwo<Apply<std::plus>>},
      {"arccos", OfOne<std::acos>},
      {"arccosh", OfOne<std::acosh>},
      {"arcsin", OfOne<std::asin>},
      {"arcsinh", OfOne<std::asinh>},
      {"arctan", OfOne<std::atan>},
      {"arctanh", OfOne<std::atanh>},
      {"around", OfOne<std::rint>},
      {"ceil", OfOne<std::ceil>},
      {"cos", OfOne<std::cos>},
      {"cosh", OfOne<std::cosh>},
      {"div", OfTwo<Apply<std::divides>>},
      {"equal", OfTwo<Apply<std::equal_to>>},
      {"erf", OfOne<std::erf>},
      {"exp", OfOne<std::exp>},
      {"expm1", OfOne<std::expm1>},
      {"floor", OfOne<std::floor>},
      {"fmod", OfTwo<std::fmod>},
      {"greater", OfTwo<Apply<std::greater>>},
      {"greater_equal", OfTwo<Apply<std::greater_equal>>},
      {"isinf", OfOne<IsInfinite>},
      {"isnan", OfOne<IsNan>},
      {"isneginf", OfOne<IsMinusInfinity>},
      {"isposinf", OfOne<IsPlusInfinity>},
      {"less", OfTwo<Apply<std::less>>},
      {"less_equal", OfTwo<Apply<std::less_equal>>},
      {"log", OfOne<std::log>},
      {"log1p", OfOne<std::log1p>},
      {"maximum", OfTwo<Maximum>},
      {"minimum", OfTwo<Minimum>},
      {"mod", OfTwo<Modulo>},
      {"mul", OfTwo<Apply<std::multiplies>>},
      {"negative", OfOne<Negative>},
      {"power", OfTwo<std::pow>},
      {"reciprocal", OfOne<Reciprocal>},
      {"relu", OfOne<Relu>},
      {"sigmoid", OfOne<Sigmoid>},
      {"sign", OfOne<Sign>},
      {"sin", OfOne<std::sin>},
      {"sinh", OfOne<std::sinh>},
      {"sqrt", OfOne<std::sqrt>},
      {"sub", OfTwo<Apply<std::minus>>},
      {"tan", OfOne<std::tan>},
      {"tanh", OfOne<std::tanh>},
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
