// Our own elementary functions against the C library's, in double.

#include "kernel/elementwise/math.h"

#include <cfloat>

#include "kernel/elementwise/function.h"
#include "support/errors.h"
#include "support/tensors.h"

namespace requant::test {
namespace {

template <class Exact>
double LargestRelativeError(float (*ours)(float), const Exact& exact, double first, double last) {
  double largest = 0;
  for (const float x : Evenly(first, last, 20001).ToVector<float>()) {
    const double error =
        std::abs(ours(x) - exact(x)) / std::max<double>(std::abs(exact(x)), FLT_MIN);
    if (!(error <= largest)) largest = error;
  }
  return largest;
}

TEST(Math, ErfOfManyGivesTheBitsOfEach) {
  const std::vector<float> values = Evenly(-12, 12, 1001).ToVector<float>();
  std::vector<float> results = values;
  kernel::Unary("erf").Apply(results.data(), 1001, results.data());
  for (size_t i = 0; i < values.size(); ++i) ASSERT_EQ(results[i], kernel::Erf(values[i]));
}

TEST(Math, CoarseGeluKeepsItsBoundEverywhere) {
  for (const double reach : {6.0, 1e30}) {
    for (const float x : Evenly(-reach, reach, 20001).ToVector<float>()) {
      float coarse = 0;
      kernel::Unary("coarse_gelu").Apply(&x, 1, &coarse);
      ASSERT_NEAR(coarse, 0.5 * x * (1 + std::erf(x / std::sqrt(2.0))), 2e-4) << x;
    }
  }
}

TEST(Math, CoarseSwishKeepsItsBoundEverywhere) {
  for (const double reach : {12.0, 200.0, 1e20}) {
    for (const float x : Evenly(-reach, reach, 20001).ToVector<float>()) {
      float coarse = 0;
      kernel::Unary("coarse_swish").Apply(&x, 1, &coarse);
      ASSERT_NEAR(coarse, x / (1 + std::exp(-double{x})), 1e-4) << x;
    }
  }
}

TEST(Math, IsWithinAFewUlps) {
  constexpr double kBound = 6 * FLT_EPSILON;
  for (const double reach : {1e-3, 1.0, 5.0, 85.0}) {
    EXPECT_LT(LargestRelativeError(
                  kernel::Exp, [](double x) { return std::exp(x); }, -reach, reach),
              kBound);
    EXPECT_LT(LargestRelativeError(
                  kernel::Log, [](double x) { return std::log(x); }, 1e-42, reach),
              kBound);
    EXPECT_LT(LargestRelativeError(
                  kernel::Tanh, [](double x) { return std::tanh(x); }, -reach, reach),
              kBound);
    EXPECT_LT(LargestRelativeError(
                  kernel::Erf, [](double x) { return std::erf(x); }, -reach, reach),
              kBound);
    EXPECT_LT(
        LargestRelativeError(
            kernel::Softplus, [](double x) { return std::log1p(std::exp(x)); }, -reach, reach),
        kBound);
  }
}

TEST(Math, HasTheRightLimits) {
  EXPECT_EQ(kernel::Exp(-INFINITY), 0);
  EXPECT_EQ(kernel::Exp(89), INFINITY);
  EXPECT_EQ(kernel::Exp(0), 1);
  EXPECT_EQ(kernel::Log(0), -INFINITY);
  EXPECT_EQ(kernel::Sigmoid(-1000), 0);
  EXPECT_EQ(kernel::Tanh(-INFINITY), -1);
  EXPECT_EQ(kernel::Erf(INFINITY), 1);
  for (const auto function : {kernel::Exp, kernel::Log, kernel::Tanh, kernel::Erf}) {
    EXPECT_TRUE(std::isnan(function(NAN)));
  }
}

TEST(Function, ReadsWhatItWrites) {
  const std::string text = "add #0 3;clip #1 0 6;div #2 6;mul #0 #3";
  const auto hard_swish = kernel::Function::Parse(text);
  EXPECT_EQ(hard_swish.ToString(), text);
  std::vector<float> values{-4, -1.5, 0, 4};
  hard_swish.Apply(values.data(), 4, values.data());
  EXPECT_THAT(values, testing::ElementsAre(0, -0.375, 0, 4));
}

TEST(Function, RefusesATextThatIsNone) {
  const auto error = [](const char* text) {
    return ErrorOf([&] { kernel::Function::Parse(text); });
  };
  EXPECT_THAT(error(""), Mentions("no steps"));
  EXPECT_THAT(error("wobble #0"), Mentions("wobble"));
  EXPECT_THAT(error("mul #0 #1"), Mentions("no step before it"));
  EXPECT_THAT(error("add #0 3x"), Mentions("3x"));
  EXPECT_THAT(error("add 3"), Mentions("add 3"));
}

}  // namespace
}  // namespace requant::test
