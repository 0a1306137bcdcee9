#include "graph_pass/passes.h"
#include "runtime/executor.h"
#include "support/errors.h"
#include "support/network.h"

namespace requant::test {
namespace {

using testing::ElementsAre;

/// Without any pass, which a Session would apply.
Tensor RunAsItIs(const Graph& graph, const Tensor& data) {
  return Executor(graph, 1).Run({{"data", data}})[0].tensor;
}

TEST(Simplify, DropsTrainingLeftoversAndFoldsConstants) {
  Network net;
  const Edge doubled = net.Op("_mul_scalar", {net.Constant(Floats({1, 2}))}, {{"scalar", "2"}});
  const Edge sum = net.Op("elemwise_add", {net.Op("Dropout", {net.data}), doubled});
  const Graph simple = Simplify(net.Done({net.Op("BlockGrad", {sum}, {}, "last")}).graph());
  EXPECT_THAT(OpsOf(simple), ElementsAre("elemwise_add"));
  EXPECT_EQ(simple.outputs[0].name, "last_output");
  EXPECT_THAT(Values(RunAsItIs(simple, Floats({10, 20}))), ElementsAre(12, 24));
}

TEST(FoldBatchNorm, GoesIntoEachKindOfLayer) {
  Network net;
  Edge x = net.Norm(net.Conv(net.data, 4, 6, 3, {{"num_group", "2"}}), 6);
  x = net.Op("Deconvolution", {x, net.Constant(net.random.Normal({6, 2, 2, 2}))},
             {{"kernel", "(2,2)"}, {"num_filter", "4"}, {"num_group", "2"}});
  x = net.Norm(net.Dense(net.Norm(x, 4), net.random.Normal({3, 64})), 3);
  const Model model = net.Done({x});
  const Graph folded = FoldBatchNorm(model.graph());
  EXPECT_THAT(OpsOf(folded), ElementsAre("Convolution", "Deconvolution", "FullyConnected"));
  const Tensor data = net.random.Normal({2, 4, 3, 3});
  EXPECT_GT(Sqnr(RunAsItIs(folded, data), RunAsItIs(model.graph(), data)), 110);
}

TEST(FoldBatchNorm, LeavesALayerThatOthersRead) {
  Network net;
  const Edge conv = net.Conv(net.data, 2, 2);
  EXPECT_THAT(OpsOf(FoldBatchNorm(net.Done({net.Norm(conv, 2), conv}).graph())),
              ElementsAre("Convolution", "BatchNorm"));
}

TEST(FoldBatchNorm, LeavesALayerWhoseChannelsAreOnAnotherAxis) {
  Network net;
  const Edge dense = net.Op("FullyConnected", {net.data, net.Constant(net.random.Normal({2, 2}))},
                            {{"num_hidden", "2"}, {"flatten", "False"}, {"no_bias", "True"}});
  EXPECT_THAT(OpsOf(FoldBatchNorm(net.Done({net.Norm(dense, 2)}).graph())),
              ElementsAre("FullyConnected", "BatchNorm"));
}

Edge HardSigmoid(Network& net, Edge x) {
  const Edge clipped = net.Op("clip", {net.Op("_plus_scalar", {x}, {{"scalar", "3"}})},
                              {{"a_min", "0"}, {"a_max", "6"}});
  return net.Op("_div_scalar", {clipped}, {{"scalar", "6"}});
}

TEST(MergeFunctions, MakesOneNodeOfHardSwishAndKeepsEveryBit) {
  Network net;
  const Edge x = net.Relu(net.data);
  const Model model = net.Done({net.Op("elemwise_mul", {x, HardSigmoid(net, x)})});
  const Graph merged = MergeFunctions(model.graph());
  EXPECT_THAT(OpsOf(merged), ElementsAre("Activation", "function"));
  const Tensor data = net.random.Normal({1000}, 3);
  EXPECT_TRUE(SameBits(RunAsItIs(merged, data), RunAsItIs(model.graph(), data)));
}

TEST(MergeFunctions, StopsAtAPieceThatOthersReadAndAtASecondSource) {
  Network net;
  const Edge x = net.Relu(net.data);
  const Edge gate = HardSigmoid(net, x);
  const Edge gated = net.Op("elemwise_mul", {x, gate});
  const Edge other =
      net.Op("elemwise_add", {net.Op("tanh", {gated}), net.Op("Flatten", {net.data})});
  EXPECT_THAT(OpsOf(MergeFunctions(net.Done({other, gate}).graph())),
              testing::UnorderedElementsAre("Activation", "function", "elemwise_mul", "tanh",
                                            "Flatten", "elemwise_add"));
}

}  // namespace
}  // namespace requant::test
