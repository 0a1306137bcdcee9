#include "graph_pass/quantize/quantized_builder.h"

#include "requant/plugin/op.h"
#include "support/errors.h"

namespace requant::test {
namespace {

std::vector<Edge> EdgesFrom(const std::vector<int>& nodes) {
  std::vector<Edge> edges;
  edges.reserve(nodes.size());
  for (const int node : nodes) edges.push_back({node, 0});
  return edges;
}

QuantizedEdge CodesAt(int data, int min, int max) { return {{data, 0}, {min, 0}, {max, 0}}; }

TEST(QuantizedEdge, OperandsAreInMxnetsOrder) {
  // The indices stay as they are, and have no range.
  const std::vector<Operand> operands{Edge{0, 0}, CodesAt(1, 2, 3)};
  const Node table = Node::Call("_contrib_quantized_embedding", "table",
                                {{"input_dim", "4"}, {"output_dim", "2"}}, InputsFor(operands));
  EXPECT_EQ(table.inputs, EdgesFrom({0, 1, 2, 3}));
  EXPECT_EQ(OperandsOf(table), operands);
  EXPECT_EQ(InputsFor({CodesAt(0, 1, 2), CodesAt(3, 4, 5)}), EdgesFrom({0, 3, 1, 2, 4, 5}));
}

TEST(QuantizedEdge, AResidualIsTheLastOperand) {
  const Node layer = Node::Call("_requant_fused_quantized_fully_connected", "layer",
                                {{"num_hidden", "1"}, {"no_bias", "True"}, {"with_sum", "True"}},
                                EdgesFrom({0, 1, 2, 3, 4, 5, 6, 7, 8}));
  EXPECT_EQ(OperandsOf(layer),
            (std::vector<Operand>{CodesAt(0, 2, 3), CodesAt(1, 4, 5), CodesAt(6, 7, 8)}));
}

TEST(QuantizedBuilder, ConvertsATensorOnceForEachRounding) {
  GraphBuilder floats;
  const Edge x = floats.Add(Node::Input("x"));
  const Edge y = floats.Call("relu", "y", {x});
  const Graph graph = std::move(floats).Finish({{"", y}});
  const Attrs is_signed{{"out_type", "int8"}};
  const Attrs is_unsigned{{"out_type", "uint8"}};
  const Graph quantized =
      RewriteQuantized(graph, [&](QuantizedBuilder& builder, int id) -> Rewriter::Replacement {
        if (id != y.node) return std::nullopt;
        const QuantizedEdge codes = builder.Rounded(x, is_signed);
        EXPECT_EQ(builder.Rounded(x, is_signed), codes);
        EXPECT_NE(builder.Rounded(x, is_unsigned), codes);
        builder.Replace(id, Node::Call("_contrib_quantized_act", "y", {{"act_type", "relu"}}),
                        {codes});
        return builder.Floats(id, {builder.Rounded(y, is_unsigned)});
      });
  std::vector<std::string> ops;
  for (const Node& node : quantized.nodes) {
    if (node.op != nullptr) ops.push_back(node.op->name);
  }
  // The result has codes, so it is rounded from those.
  EXPECT_THAT(ops, testing::ElementsAre("_contrib_quantize_v2", "_contrib_quantized_act",
                                        "_contrib_requantize", "_contrib_dequantize"));
}

}  // namespace
}  // namespace requant::test
