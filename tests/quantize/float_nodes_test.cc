#include "support/network.h"

namespace requant::test {
namespace {

/// The function's text in the recipe, where a layer reads its result: by rows, or in float.
std::string FunctionAheadOfLayer(const std::string& function, bool by_rows) {
  Network net;
  const Edge result = net.Op("_requant_function", {net.data}, {{"function", function}}, "act");
  const Model model = net.Done({net.Dense(result, net.random.Normal({4, 8}), {}, "fc")});
  QuantizeOptions options = With(CalibrationMethod::kNone);
  if (!by_rows) options.exclude = {"fc"};
  return ChooseRecipe(model, nullptr, options).model.graph().nodes[1].attrs.at("function");
}

TEST(ApproximateActivations, TakesAnySpellingThatIsOnlyRounded) {
  for (const char* gelu : {"div #0 1.4142135;erf #1;add #2 1;mul #0 #3;mul #4 0.5",
                           "mul #0 0.5;mul #0 0.70710678;erf #2;add #3 1;mul #1 #4"}) {
    EXPECT_EQ(FunctionAheadOfLayer(gelu, true), "coarse_gelu #0");
    EXPECT_EQ(FunctionAheadOfLayer(gelu, false), gelu);
  }
}

TEST(ApproximateActivations, LeavesWhatOnlyResemblesIt) {
  for (const char* other : {"div #0 1.42;erf #1;add #2 1;mul #0 #3;mul #4 0.5",
                            "gelu #0;clip #1 -100 100", "mul #0 1.702;sigmoid #1;mul #0 #2"}) {
    EXPECT_EQ(FunctionAheadOfLayer(other, true), other);
  }
}

}  // namespace
}  // namespace requant::test
