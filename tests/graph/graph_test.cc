#include "graph/recurrent_layers.h"
#include "graph/subgraphs.h"
#include "requant/plugin/op.h"
#include "requant/plugin/op_attrs.h"
#include "requant/plugin/parameter.h"
#include "support/errors.h"
#include "support/network.h"

namespace requant::test {
namespace {

TEST(Registry, EveryOperatorHasInferenceAndAForward) {
  for (const OperatorInfo& info : ListOperators()) {
    const Op& op = *Op::Find(info.name);
    const auto* flow = std::any_cast<ControlFlow>(op.attr<FFamily>());
    EXPECT_NE(op.attr<FInferShape>() != nullptr, flow != nullptr && flow->infer_facts) << info.name;
    EXPECT_NE(op.attr<FInferType>(), nullptr) << info.name;
    const std::vector<bool> ways_to_run{op.attr<FCompute>() != nullptr,
                                        op.attr<FPortableForm>() != nullptr,
                                        flow != nullptr && flow->pick, flow != nullptr && flow->run,
                                        flow != nullptr && flow->is_argument};
    EXPECT_EQ(std::count(ways_to_run.begin(), ways_to_run.end(), true), 1) << info.name;
    EXPECT_NE(info.description, "") << info.name;
    const DType* recurrent = op.attr<FRecurrentWeights>();
    const bool has_quantized_op = op.attr<FQuantizedOp>() != nullptr ||
                                  (recurrent != nullptr && *recurrent == DType::kFloat32);
    EXPECT_EQ(info.quantizable != "none", has_quantized_op) << info.name;
  }
}

TEST(Registry, OnlyLayersMustBeQuantized) {
  EXPECT_EQ(DescribeOperator("Convolution").quantizable, "must");
  EXPECT_EQ(DescribeOperator("FullyConnected").quantizable, "must");
  EXPECT_EQ(DescribeOperator("elemwise_mul").quantizable, "support");
  EXPECT_EQ(DescribeOperator("_Plus").name, "elemwise_add");
  EXPECT_EQ(DescribeOperator("quantize_v2").name, "_contrib_quantize_v2");
}

TEST(Attributes, TuplesAreReadInEverySpelling) {
  for (const char* text : {"(3, 4)", "[3,4]", "(3L, 4L)", " (3,4,) "}) {
    Shape shape;
    EXPECT_TRUE(ParseField(text, shape) && shape == (Shape{3, 4})) << text;
  }
  for (const char* text : {"(3", "(3;4)", "(3,,4)", "(3.5,)", "(99999999999,)"}) {
    Shape shape;
    EXPECT_FALSE(ParseField(text, shape)) << text;
  }
}

TEST(Attributes, AFloatReadsBackExactly) {
  Random random(1);
  for (int exponent = -149; exponent < 127; ++exponent) {
    const float value = std::ldexp(random.Real(1, 2), exponent);
    std::optional<float> read;
    EXPECT_TRUE(ParseField(FieldText(value), read) && read == value) << FieldText(value);
  }
}

TEST(Node, ABadAttributeNamesTheNodeAndTheRemedy) {
  const auto error = [](const Attrs& attrs) {
    return ErrorOf([&] { Node::Call("Convolution", "conv1", attrs); });
  };
  EXPECT_THAT(error({{"num_filter", "1"}}),
              Mentions("conv1", "kernel", "DescribeOperator(\"Convolution\")"));
  EXPECT_THAT(error({{"num_filter", "1"}, {"kernel", "(1,1)"}, {"strides", "2"}}),
              Mentions("conv1", "'strides'"));
}

TEST(GraphBuilder, RepeatedAndEmptyNamesBecomeUnique) {
  Network net;
  Edge last = net.data;
  for (const char* name : {"x", "x", "x_1", "", "data"}) last = net.Op("relu", {last}, {}, name);
  const Model model = net.Done({last});
  std::vector<std::string> names;
  for (const Node& node : model.graph().nodes) names.push_back(node.name);
  EXPECT_THAT(names, testing::ElementsAre("data", "x", "x_2", "x_1", "relu", "data_1"));
}

TEST(GraphBuilder, AnOperatorKeepsItsNameBeforeAParameterButNotAtAnInputsCost) {
  GraphBuilder builder;
  const Edge first = builder.Call("relu", "a", {builder.Add(Node::Input("a_output"))});
  const Edge second =
      builder.Call("elemwise_add", "b", {first, builder.Parameter("b", Floats({1}))});
  const Graph graph = std::move(builder).Finish({{"", second}});
  EXPECT_EQ(graph.TensorName(first), "a_1_output");
  EXPECT_EQ(graph.TensorName(second), "b_output");
}

TEST(GraphBuilder, RefusesAWrongNumberOfInputs) {
  Network net;
  EXPECT_THAT(ErrorOf([&] { net.Op("elemwise_add", {net.data}, {}, "sum"); }),
              Mentions("'sum'", "'lhs' and 'rhs'"));
}

TEST(Model, AnOpenBatchStaysOpenInTheOutputs) {
  GraphBuilder builder;
  const Edge data = builder.Add(Node::Input("data", {}, Shape{Shape::kOpen, 2, 3}));
  const Edge flat = builder.Call("Flatten", "flat", {data});
  const TensorInfo output = Model(std::move(builder).Finish({{"", flat}})).outputs().at(0);
  EXPECT_EQ(output.name, "flat_output");
  EXPECT_EQ(output.shape, (Shape{Shape::kOpen, 6}));
}

}  // namespace
}  // namespace requant::test
