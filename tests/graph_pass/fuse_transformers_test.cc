#include "graph_pass/fuse/fuse_transformers.h"

#include <gmock/gmock.h>

#include "graph_pass/passes.h"
#include "runtime/executor.h"
#include "support/network.h"

namespace requant::test {
namespace {

using testing::ElementsAre;

/// A graph on random inputs, whose products are in integers.
class AttentionGraph : public GraphBuilder {
 public:
  Edge Given(const Shape& shape, DType dtype = DType::kFloat32) {
    const std::string name = "x" + std::to_string(feed_.size());
    const Tensor values = random.Normal(shape);
    feed_[name] = dtype == DType::kBool ? values.As(DType::kInt32).As(dtype) : values;
    return Add(Node::Input(name, dtype, shape));
  }
  /// A layer proves the width, which an input only declares.
  Edge Projected(const Shape& shape) {
    return Op(
        "FullyConnected", {Given(shape), Parameter("w", random.Normal({shape[3], shape[3]}))},
        {{"num_hidden", std::to_string(shape[3])}, {"flatten", "False"}, {"no_bias", "True"}});
  }
  Edge Op(const std::string& op, const std::vector<Edge>& inputs, const Attrs& attrs = {}) {
    return Call(op, "node", inputs, attrs);
  }
  Edge Turned(Edge data, const char* axes = "(0, 2, 1, 3)") {
    return Op("transpose", {data}, {{"axes", axes}});
  }

  /// Expects the same bits with and without the pass, and gives the operators after it.
  std::vector<std::string> FusedOps(Edge result) {
    Graph graph = Simplify(std::move(*this).Finish({{"y", result}}));
    for (Node& node : graph.nodes) {
      if (node.Is("_requant_matmul"))
        node = Node::Call("_requant_row_matmul", node.name, {}, node.inputs);
    }
    const Graph fused = FuseTransformers(graph);
    EXPECT_TRUE(
        SameBits(Executor(fused, 2).Run(feed_)[0].tensor, Executor(graph, 1).Run(feed_)[0].tensor));
    return OpsOf(fused);
  }

  Random random{1};

 private:
  Feed feed_;
};

TEST(FuseTransformers, KeepsTheBitsOfAnEncodersAttention) {
  for (const char* is_padded : {"True", "False"}) {
    AttentionGraph g;
    const Edge queries =
        g.Op("_mul_scalar", {g.Turned(g.Given({2, 29, 3, 10}))}, {{"scalar", "0.3"}});
    const Edge keys = g.Op("_mul_scalar", {g.Turned(g.Given({2, 13, 3, 10}), "(0, 2, 3, 1)")},
                           {{"scalar", "0.7"}});
    Edge logits =
        g.Op("_div_scalar", {g.Op("_requant_matmul", {queries, keys})}, {{"scalar", "3"}});
    logits = g.Op("broadcast_add", {logits, g.Given({3, 1, 13})});
    logits = g.Op("_npi_where", {g.Given({2, 1, 1, 13}, DType::kBool),
                                 g.Parameter("fill", Floats({-1e4})), logits});
    const Edge shares = g.Op("softmax", {logits}, {{"padded_sum", is_padded}});
    const Edge result = g.Op("_requant_matmul", {shares, g.Turned(g.Given({1, 13, 3, 7}))});
    EXPECT_THAT(g.FusedOps(g.Turned(result)), ElementsAre("_npi_logical_not", "fused_attention"));
  }
}

TEST(FuseTransformers, KeepsTheBitsOfGroupedHeads) {
  AttentionGraph g;
  const Edge result = g.Op("_requant_attention",
                           {g.Given({2, 6, 9, 8}), g.Given({2, 2, 9, 8}), g.Given({2, 2, 9, 5}),
                            g.Given({2, 6, 9, 9}, DType::kBool)},
                           {{"use_mask", "True"}, {"right_window", "0"}, {"safe_softmax", "True"}});
  const std::vector<std::string> ops = g.FusedOps(result);
  EXPECT_EQ(ops.back(), "fused_attention");
  EXPECT_THAT(ops, testing::Not(testing::Contains("softmax")));
}

TEST(FuseTransformers, KeepsTheBitsOfNormsAndRotations) {
  for (const bool is_rotation : {true, false}) {
    AttentionGraph g;
    const Edge data = g.Projected({2, 5, 3, 12});
    const Edge mean =
        g.Op("mean", {g.Op("square", {data})}, {{"axis", "(-1,)"}, {"keepdims", "True"}});
    const Edge root = g.Op("sqrt", {g.Op("_plus_scalar", {mean}, {{"scalar", "1e-3"}})});
    const Edge unit = is_rotation ? g.Op("broadcast_div", {data, root})
                                  : g.Op("broadcast_mul",
                                         {data, g.Op("_rdiv_scalar", {root}, {{"scalar", "1"}})});
    const Edge x = g.Turned(g.Op("broadcast_mul", {unit, g.Parameter("g", g.random.Normal({12}))}));
    const Edge halves = g.Op("SliceChannel", {x}, {{"axis", "3"}, {"num_outputs", "2"}});
    const Edge swapped = g.Op("Concat",
                              {g.Op("negative", {Edge{halves.node, is_rotation ? 1 : 0}}),
                               Edge{halves.node, is_rotation ? 0 : 1}},
                              {{"dim", "-1"}, {"num_args", "2"}});
    const auto times_table = [&](Edge term, int64_t width) {
      return g.Op("broadcast_mul", {term, g.Parameter("table", g.random.Normal({5, width}))});
    };
    const Edge turned = g.Op("broadcast_add", {times_table(x, 12), times_table(swapped, 1)});
    const std::vector<std::string> ops =
        g.FusedOps(g.Op("_requant_attention", {turned, turned, turned}));
    EXPECT_THAT(ops, testing::Contains("rms_norm"));
    EXPECT_EQ(std::count(ops.begin(), ops.end(), "rotate_halves"), is_rotation ? 1 : 0);
  }
}

}  // namespace
}  // namespace requant::test
