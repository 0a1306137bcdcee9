#pragma once

// The float functions that kernel/elementwise/elementwise.cc has loops for, beside those of
// kernel/elementwise/math.h.

#include <algorithm>
#include <cmath>

#include "kernel/elementwise/math.h"

namespace requant::kernel::floats {

/// The C library's function in double. Its error is far below a float's last bit, so that after
/// rounding the libraries agree, except on about one argument in a hundred million.
template <double (*kFunction)(double)>
float Rounded(float x) {
  return static_cast<float>(kFunction(double{x}));
}
template <double (*kFunction)(double, double)>
float RoundedOfTwo(float a, float b) {
  return static_cast<float>(kFunction(double{a}, double{b}));
}

/// One of the operators of <functional>. True is 1.
template <template <class> class Operator>
float Apply(float a, float b) {
  return static_cast<float>(Operator<float>()(a, b));
}

inline float Maximum(float a, float b) { return a < b || std::isnan(b) ? b : a; }
inline float Minimum(float a, float b) { return b < a || std::isnan(b) ? b : a; }
inline float Xor(float a, float b) { return (a != 0) != (b != 0) ? 1 : 0; }
inline float FloorDivide(float a, float b) { return std::floor(a / b); }

/// Has the divisor's sign. As in MXNet, it is 0 for a divisor of 0.
inline float Modulo(float a, float b) {
  if (b == 0) return 0;
  const float rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(0.0F, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

inline float Power(float a, float b) {
  if (b == 2) return a * a;
  return static_cast<float>(b == 3 ? double{a} * a * a : std::pow(double{a}, double{b}));
}

inline float Identity(float x) { return x; }
inline float Negative(float x) { return -x; }
inline float Abs(float x) { return std::abs(x); }
inline float Sign(float x) { return x < 0 ? -1.0F : (x > 0 ? 1.0F : 0.0F); }
inline float Square(float x) { return x * x; }
inline float Sqrt(float x) { return std::sqrt(x); }
inline float Reciprocal(float x) { return 1 / x; }
inline float ReciprocalSqrt(float x) { return 1 / std::sqrt(x); }
inline float ReciprocalCbrt(float x) { return 1 / Rounded<std::cbrt>(x); }
inline float Degrees(float x) { return x * 57.2957795F; }
inline float Radians(float x) { return x * 0.0174532925F; }

inline float Floor(float x) { return std::floor(x); }
inline float Ceil(float x) { return std::ceil(x); }
inline float Trunc(float x) { return std::trunc(x); }
inline float RoundTiesAway(float x) { return std::round(x); }
inline float RoundTiesDown(float x) { return x - Floor(x) <= Ceil(x) - x ? Floor(x) : Ceil(x); }
/// To a multiple of 1 / `steps`.
inline float RoundTiesToEven(float x, float steps) { return std::rint(x * steps) / steps; }

inline float Not(float x) { return x == 0 ? 1 : 0; }
inline float IsNan(float x) { return std::isnan(x) ? 1 : 0; }
inline float IsFinite(float x) { return std::isfinite(x) ? 1 : 0; }
inline float IsInfinite(float x) { return std::isinf(x) ? 1 : 0; }
inline float IsPlusInfinity(float x) { return x == INFINITY ? 1 : 0; }
inline float IsMinusInfinity(float x) { return x == -INFINITY ? 1 : 0; }

inline float Clip(float x, float lower, float upper) { return std::min(std::max(x, lower), upper); }
inline float Relu(float x) { return std::max(x, 0.0F); }
inline float Leaky(float x, float slope) { return x < 0 ? x * slope : x; }
inline float Elu(float x, float alpha) {
  return x > 0 ? x : alpha * ExpMinusOne(std::min(x, 0.0F));
}
inline float Selu(float x) { return 1.05070099F * Elu(x, 1.67326324F); }
inline float Softsign(float x) { return x / (1 + std::abs(x)); }
inline float LogSigmoid(float x) { return -Softplus(-x); }
inline float Mish(float x) { return x * Tanh(Softplus(x)); }
inline float Swish(float x) { return x * Sigmoid(x); }
inline float Gelu(float x) { return 0.5F * x * (1 + Erf(x * 0.707106781F)); }
/// Within 0.0002. The normal distribution is a polynomial, fitted to be just past 0 and 1 at -4
/// and 4.
inline float CoarseGelu(float x) {
  const float u = Clip(x, -4, 4);
  const float s = u * u;
  const float square = s * s;
  const float series =
      detail::Polynomial(square, 0.397888035F, 0.00877544098F, 4.80216477e-5F, 2.28470132e-8F) +
      s * detail::Polynomial(square, -0.0645797327F, -0.000814651605F, -1.60194725e-6F);
  return x * Clip(0.5F + u * series, 0, 1);
}
/// Within 0.0001 for any x above -1e20. 2^t is a power of two times a cubic of the rest.
inline float CoarseSwish(float x) {
  constexpr float kRounder = 0x1.8p23F;
  const float t = Clip(x * -1.44269504F, -80, 80);
  const float shifted = t + kRounder;
  const float rest = t - (shifted - kRounder);
  const float fraction =
      detail::Polynomial(rest, 0.999928074F, 0.693260985F, 0.242611122F, 0.0551716691F);
  const uint32_t exponent = detail::BitCast<uint32_t>(shifted) << 23;
  return x / (1 + detail::BitCast<float>(detail::BitCast<uint32_t>(fraction) + exponent));
}
/// (1 + tanh(u)) / 2 is sigmoid(2u).
inline float GeluByTanh(float x) { return x * Sigmoid(1.59576912F * (x + 0.044715F * x * x * x)); }
inline float HardSwish(float x) { return x * (Clip(x + 3, 0, 6) / 6); }
inline float HardSigmoid(float x, float slope, float offset) {
  return Clip(x * slope + offset, 0, 1);
}

inline float SmoothL1(float x, float sigma) {
  const float square = sigma * sigma;
  return std::abs(x) > 1 / square ? std::abs(x) - 0.5F / square : 0.5F * x * x * square;
}

}  // namespace requant::kernel::floats
