#pragma once

// Elementary functions from +, -, * and / alone, so that they give the same bits on every CPU and C
// library. They have no branches, so that loops over them vectorize. Errors are a few ulps.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

namespace requant::kernel {
namespace detail {

template <class To, class From>
inline To BitCast(From from) {
  To to;
  std::memcpy(&to, &from, sizeof(to));
  return to;
}

template <class... Rest>
constexpr float Polynomial(float x, float constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return constant;
  } else {
    return constant + x * Polynomial(x, rest...);
  }
}

// ln 2 in two parts. The first is short, so that its products with exponents are exact.
constexpr float kLn2High = 0x1.62e4p-1F;
constexpr float kLn2Low = static_cast<float>(0.6931471805599453 - 0x1.62e4p-1);

/// e^x = (1 + fraction) * half_power * other_half. Two halves reach denormals and infinity.
struct ExpParts {
  explicit ExpParts(float x) {
    constexpr float kRounder = 0x1.8p23F;
    const float bounded = std::min(std::max(x, -110.0F), 90.0F);
    const float shifted = bounded * 1.44269504F + kRounder;
    const float n = shifted - kRounder;
    const float r = (bounded - n * kLn2High) - n * kLn2Low;
    fraction =
        r +
        r * r * Polynomial(r, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040);
    const uint32_t twice_biased = BitCast<uint32_t>(shifted) - BitCast<uint32_t>(kRounder) + 254;
    half_power = BitCast<float>((twice_biased / 2) << 23);
    other_half = BitCast<float>((twice_biased - twice_biased / 2) << 23);
  }

  float fraction;
  float half_power;
  float other_half;
};

/// ln((1 + s) / (1 - s)) for |s| <= 1/3.
inline float LogOfRatio(float s) {
  return 2 * s *
         Polynomial(s * s, 1.0F, 1.0F / 3, 1.0F / 5, 1.0F / 7, 1.0F / 9, 1.0F / 11, 1.0F / 13);
}

}  // namespace detail

inline float Exp(float x) {
  const detail::ExpParts parts(x);
  return (1 + parts.fraction) * parts.half_power * parts.other_half;
}

/// e^x - 1 for x <= 0.
inline float ExpMinusOne(float x) {
  const detail::ExpParts parts(x);
  const float power = parts.half_power * parts.other_half;
  return parts.fraction * power + (power - 1);
}

inline float Log(float x) {
  const bool tiny = x < 0x1p-100F;
  // Counted from the square root of a half, the exponent leaves a mantissa around 1.
  constexpr uint32_t kSqrtHalf = 0x3F3504F3;
  const uint32_t bits = detail::BitCast<uint32_t>(tiny ? x * 0x1p64F : x) - kSqrtHalf;
  const float exponent =
      static_cast<float>(static_cast<int32_t>(bits) >> 23) - (tiny ? 64.0F : 0.0F);
  const auto mantissa = detail::BitCast<float>((bits & 0x7FFFFF) + kSqrtHalf);
  const float rest = detail::LogOfRatio((mantissa - 1) / (mantissa + 1));
  const float log = exponent * detail::kLn2High + (rest + exponent * detail::kLn2Low);
  return x > 0 ? (x < INFINITY ? log : x) : (x == 0 ? -INFINITY : NAN);
}

inline float Sigmoid(float x) { return 1 / (1 + Exp(-x)); }

inline float Tanh(float x) {
  const float e = ExpMinusOne(-2 * std::abs(x));
  return std::copysign(-e / (e + 2), x);
}

/// ln(1 + e^x)
inline float Softplus(float x) {
  const float e = Exp(-std::abs(x));
  return std::max(x, 0.0F) + detail::LogOfRatio(e / (2 + e));
}

namespace detail {

/// The Taylor series.
inline float ErfNearZero(float x) {
  return 1.12837917F * x *
         Polynomial(x * x, 1.0F, -1.0F / 3, 1.0F / 10, -1.0F / 42, 1.0F / 216, -1.0F / 1320,
                    1.0F / 9360);
}

// Elsewhere formula 7.1.26 of Abramowitz and Stegun: 1 - t * e^(-x^2) * a polynomial of t.

inline float ErfArgument(float x) { return 1 / (1 + 0.3275911F * std::abs(x)); }
inline float ErfSeries(float t) {
  return Polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F);
}
inline float ChooseErf(float x, float near, float tail) {
  return std::abs(x) < 0.6F ? near : std::copysign(1 - tail, x);
}

}  // namespace detail

inline float Erf(float x) {
  const float t = detail::ErfArgument(x);
  return detail::ChooseErf(x, detail::ErfNearZero(x), t * Exp(-x * x) * detail::ErfSeries(t));
}

/// The same bits in several short loops, whose rounds the processor can overlap.
inline void ErfOfEach(const float* in, int64_t count, float* out) {
  constexpr int64_t kChunk = 256;
  float tails[kChunk];
  for (; count > 0; count -= kChunk, in += kChunk, out += kChunk) {
    const int64_t length = std::min(count, kChunk);
    for (int64_t i = 0; i < length; ++i) tails[i] = Exp(-in[i] * in[i]);
    for (int64_t i = 0; i < length; ++i) {
      const float t = detail::ErfArgument(in[i]);
      tails[i] = t * tails[i] * detail::ErfSeries(t);
    }
    for (int64_t i = 0; i < length; ++i) {
      out[i] = detail::ChooseErf(in[i], detail::ErfNearZero(in[i]), tails[i]);
    }
  }
}

}  // namespace requant::kernel
