#include "graph_pass/passes.h"
#include "support/tensors.h"

namespace requant::test {
namespace {

/// The function's text after the pass, where `reader` reads its result.
std::string AfterPass(const std::string& function, const std::string& reader) {
  GraphBuilder builder;
  const Edge data = builder.Add(Node::Input("data"));
  const Edge result = builder.Call("_requant_function", "act", {data}, {{"function", function}});
  const Edge read = builder.Call(reader, "reader", {result});
  const Graph graph = CoarsenGelu(std::move(builder).Finish({{"out", read}}));
  return graph.nodes[1].attrs.at("function");
}

TEST(CoarsenGelu, TakesAnySpellingThatIsOnlyRounded) {
  for (const char* gelu : {"div #0 1.4142135;erf #1;add #2 1;mul #0 #3;mul #4 0.5",
                           "mul #0 0.5;mul #0 0.70710678;erf #2;add #3 1;mul #1 #4"}) {
    EXPECT_EQ(AfterPass(gelu, "_requant_quantize_rows"), "coarse_gelu #0");
    EXPECT_EQ(AfterPass(gelu, "exp"), gelu);
  }
}

TEST(CoarsenGelu, LeavesWhatOnlyResemblesIt) {
  for (const char* other : {"div #0 1.42;erf #1;add #2 1;mul #0 #3;mul #4 0.5",
                            "gelu #0;clip #1 -100 100", "mul #0 1.702;sigmoid #1;mul #0 #2"}) {
    EXPECT_EQ(AfterPass(other, "_requant_quantize_rows"), other);
  }
}

}  // namespace
}  // namespace requant::test
