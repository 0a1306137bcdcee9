// The graphs that quantizing makes, and how close to float they come.

#include <functional>

#include "graph_pass/passes.h"
#include "requant/plugin/op.h"
#include "support/errors.h"
#include "support/network.h"

namespace requant::test {
namespace {

using testing::ElementsAre;

class Classifier : public testing::Test {
 protected:
  static Model Build() {
    Network net;
    const Edge stem =
        net.Relu(net.Norm(net.Conv(net.Relu(net.data), 3, 8, 3, {}, "stem"), 8, "stem_norm"));
    const Edge block =
        net.Relu(net.Op("elemwise_add", {net.Conv(stem, 8, 8, 3, {}, "block"), stem}));
    const Edge pooled = net.Op("Pooling", {block}, {{"global_pool", "True"}, {"pool_type", "avg"}});
    return net.Done({net.Op(
        "tanh", {net.Dense(pooled, net.random.Normal({4, 8}), net.random.Normal({4}), "scores")})});
  }

  Model Quantized(const QuantizeOptions& options) const {
    Model quantized = QuantizeOn(model_, {data_}, options).model;
    EXPECT_GT(Sqnr(RunOn(quantized, data_), RunOn(model_, data_)), 30);
    EXPECT_EQ(quantized.outputs()[0].name, "tanh_output");
    return quantized;
  }

  const Model model_ = Build();
  const Tensor data_ = Random(2).Normal({4, 3, 6, 6});
};

TEST_F(Classifier, SmartQuantizesFromTheFirstLayerToTheLastAndRoundsAResidualOnce) {
  const Model quantized = Quantized({});
  EXPECT_THAT(
      OpsOf(quantized.graph()),
      ElementsAre("Activation", "quantize_v2", "quantized_conv", "requantize", "quantized_act",
                  "quantized_conv", "quantized_elemwise_add", "quantized_act", "quantized_pooling",
                  "quantized_fully_connected", "dequantize", "tanh"));
  EXPECT_THAT(
      OpsOf(Fuse(quantized.graph())),
      ElementsAre("Activation", "quantize_v2", "fused_quantized_conv", "fused_quantized_conv",
                  "quantized_pooling", "fused_quantized_fully_connected", "tanh"));
  EXPECT_THAT(Inspect(quantized).cpu_dependent_nodes, ElementsAre());
  EXPECT_THAT(Inspect(quantized).batch_dependent_nodes, ElementsAre());
}

TEST_F(Classifier, FullAlsoQuantizesTheEnds) {
  const std::vector<std::string> ops =
      OpsOf(Quantized(With(CalibrationMethod::kAuto, QuantizeMode::kFull)).graph());
  EXPECT_THAT(std::vector(ops.begin(), ops.begin() + 2),
              ElementsAre("quantize_v2", "quantized_act"));
  EXPECT_THAT(std::vector(ops.end() - 3, ops.end()),
              ElementsAre("requantize", "quantized_table", "dequantize"));
}

TEST_F(Classifier, WithoutCalibrationOnlyImagesHaveOneRangeForTheBatch) {
  const ModelSummary summary = Inspect(Quantized(With(CalibrationMethod::kNone)));
  EXPECT_EQ(summary.operators.at("_contrib_requantize"), 1);
  EXPECT_EQ(summary.batch_dependent_nodes.size(), 2);
  EXPECT_EQ(summary.operators.count("_contrib_quantized_fully_connected"), 0);
  EXPECT_THAT(Inspect(Quantize(model_, nullptr, With(CalibrationMethod::kNone)).model).float_layers,
              ElementsAre());
}

TEST_F(Classifier, ExcludesByNameEvenOfAFoldedBatchNorm) {
  for (const char* name : {"stem", "stem_norm"}) {
    QuantizeOptions options;
    options.exclude = {name};
    const ModelSummary summary = Inspect(Quantized(options));
    EXPECT_THAT(summary.float_layers, ElementsAre("stem"));
    EXPECT_THAT(summary.int8_layers, ElementsAre("block", "scores"));
    EXPECT_THAT(summary.cpu_dependent_nodes, ElementsAre("stem"));
  }
}

TEST_F(Classifier, ExcludesByOperatorOrItsAlias) {
  QuantizeOptions options;
  options.exclude_ops = {"FullyConnected", "_Plus"};
  const ModelSummary summary = Inspect(Quantized(options));
  EXPECT_THAT(summary.float_layers, ElementsAre("scores"));
  EXPECT_EQ(summary.operators.count("elemwise_add"), 1);
}

TEST_F(Classifier, RefusesWhatItCannotDo) {
  QuantizeOptions options;
  options.exclude = {"stem", "nope"};
  EXPECT_THAT(ErrorOf([&] { QuantizeOn(model_, {data_}, options); }), Mentions("'nope'"));
  EXPECT_THAT(ErrorOf([&] { QuantizeOn(Quantized({}), {data_}); }), Mentions("quantized already"));
  EXPECT_THAT(ErrorOf([&] { Quantize(model_, nullptr); }), Mentions("no calibration data"));
  EXPECT_THAT(ErrorOf([&] { QuantizeOn(model_, {}); }), Mentions("no samples"));
}

TEST(QuantizeGraph, ConvertsATensorOnceHoweverManyReadIt) {
  Network net;
  const Edge shared = net.Conv(net.data, 2, 2);
  const Model model = net.Done({net.Conv(shared, 2, 2), net.Conv(shared, 2, 2),
                                net.Conv(net.data, 2, 2), net.Op("exp", {shared}), shared});
  const auto counts = Inspect(QuantizeOn(model, {net.random.Normal({1, 2, 3, 3})}).model).operators;
  EXPECT_EQ(counts.at("_contrib_quantize_v2"), 1);
  EXPECT_EQ(counts.at("_contrib_requantize"), 1);
  EXPECT_EQ(counts.at("_contrib_dequantize"), 4);
}

TEST(QuantizeGraph, AnEmbeddingThatFeedsALayerIsStoredInInt8) {
  Network net;
  const Edge rows = net.Op("Embedding", {net.data, net.Constant(net.random.Normal({50, 8}))},
                           {{"input_dim", "50"}, {"output_dim", "8"}});
  const Model model = net.Done({net.Dense(rows, net.random.Normal({3, 16}))});
  const Tensor words = Of(DType::kInt32, {1, 49, 7, 0}, Shape{2, 2});
  const Model quantized = QuantizeOn(model, {words}).model;
  EXPECT_THAT(OpsOf(quantized.graph()),
              ElementsAre("quantized_embedding", "quantized_fully_connected", "dequantize"));
  EXPECT_GT(Sqnr(RunOn(quantized, words), RunOn(model, words)), 30);
}

/// A piece of a network that takes four channels and gives four, and the quantized form that it
/// must get.
struct Piece {
  std::string quantized_op;
  std::function<Edge(Network&, Edge)> build;
};

void PrintTo(const Piece& piece, std::ostream* out) { *out << piece.quantized_op; }

Piece Plain(const std::string& quantized_op, const std::string& op, const Attrs& attrs = {}) {
  return {quantized_op, [=](Network& net, Edge x) { return net.Op(op, {x}, attrs); }};
}

Edge Gelu(Network& net, Edge x) {
  const Edge erf = net.Op("erf", {net.Op("_div_scalar", {x}, {{"scalar", "1.41421356"}})});
  return net.Op("elemwise_mul",
                {net.Op("_mul_scalar", {x}, {{"scalar", "0.5"}}), net.Op("_plus_scalar", {erf})});
}

Edge Attention(Network& net, Edge x) {
  const Edge rows = net.Op("Reshape", {x}, {{"shape", "(0,0,-1)"}});
  const Edge scores = net.Op("batch_dot", {rows, rows}, {{"transpose_b", "True"}});
  return net.Op("expand_dims", {scores}, {{"axis", "-1"}});
}

Edge Shuffle(Network& net, Edge x) {
  const Edge parts = net.Op("SliceChannel", {x}, {{"num_outputs", "2"}});
  return net.Op("Concat", {net.Conv({parts.node, 1}, 2, 2), parts}, {{"num_args", "2"}});
}

Edge Gate(Network& net, Edge x) {
  const Edge squeezed = net.Op("_contrib_AdaptiveAvgPooling2D", {x});
  return net.Op("broadcast_mul", {x, net.Op("sigmoid", {net.Conv(squeezed, 4, 4)})});
}

Edge Prelu(Network& net, Edge x) {
  return net.Op("LeakyReLU", {x, net.Constant(Floats({0.1, -0.5, 0, 2}))}, {{"act_type", "prelu"}});
}

Edge Deconvolution(Network& net, Edge x) {
  return net.Op("Deconvolution", {x, net.Constant(net.random.Normal({4, 2, 4, 4}))},
                {{"kernel", "(4,4)"},
                 {"stride", "(2,2)"},
                 {"pad", "(1,1)"},
                 {"num_filter", "4"},
                 {"num_group", "2"}});
}

class BetweenLayers : public testing::TestWithParam<Piece> {};

TEST_P(BetweenLayers, StaysInInt8AndCloseToFloat) {
  Network net;
  const Model model =
      net.Done({net.Conv(GetParam().build(net, net.Conv(net.data, 3, 4, 3)), 4, 5)});
  const Tensor data = net.random.Normal({2, 3, 6, 6});
  for (const CalibrationMethod method : {CalibrationMethod::kNaive, CalibrationMethod::kNone}) {
    // With `smart`, a product takes ranges by row.
    const bool is_product = GetParam().quantized_op == std::string("quantized_batch_dot");
    const QuantizeMode mode = is_product ? QuantizeMode::kFull : QuantizeMode::kSmart;
    const Model quantized = QuantizeOn(model, {data}, With(method, mode)).model;
    const std::vector<std::string> ops = OpsOf(quantized.graph());
    EXPECT_THAT(ops, testing::Contains(GetParam().quantized_op));
    EXPECT_THAT(ops, testing::Each(testing::HasSubstr("quantize")));
    EXPECT_THAT(ops, testing::Contains("quantize_v2").Times(1));
    EXPECT_GT(Sqnr(RunOn(quantized, data), RunOn(model, data)), 27);
  }
}

INSTANTIATE_TEST_SUITE_P(
    Operators, BetweenLayers,
    testing::Values(
        Plain("quantized_act", "relu"),
        Plain("quantized_clip", "clip", {{"a_min", "-0.5"}, {"a_max", "1"}}),
        Plain("quantized_table", "clip", {{"a_min", "20"}, {"a_max", "30"}}),
        Plain("quantized_table", "Activation", {{"act_type", "sigmoid"}}),
        Plain("quantized_table", "tanh"),
        Plain("quantized_table", "LeakyReLU", {{"act_type", "gelu"}}),
        Piece{"quantized_table", Gelu},
        Plain("quantized_pooling", "Pooling", {{"kernel", "(2,2)"}, {"stride", "(2,2)"}}),
        Plain("quantized_reshape", "Reshape", {{"shape", "(0,0,9,4)"}}),
        Plain("quantized_transpose", "transpose", {{"axes", "(0,1,3,2)"}}),
        Plain("quantized_swapaxes", "SwapAxis", {{"dim1", "2"}, {"dim2", "3"}}),
        Plain("quantized_slice", "slice",
              {{"begin", "(None,None,4)"}, {"end", "(None,None,1)"}, {"step", "(1,1,-2)"}}),
        Plain("quantized_slice_axis", "slice_axis", {{"axis", "3"}, {"begin", "1"}, {"end", "-1"}}),
        Plain("quantized_pad", "Pad", {{"mode", "constant"}, {"pad_width", "(0,0,0,0,1,2,2,1)"}}),
        Plain("quantized_pad", "Pad", {{"mode", "reflect"}, {"pad_width", "(0,0,0,0,1,2,2,1)"}}),
        Plain("quantized_upsampling", "UpSampling", {{"scale", "2"}, {"sample_type", "nearest"}}),
        Piece{"quantized_batch_norm",
              [](Network& net, Edge x) { return net.Norm(net.Relu(x), 4); }},
        Piece{"quantized_prelu", Prelu}, Piece{"quantized_deconv", Deconvolution},
        Piece{"quantized_batch_dot", Attention}, Piece{"quantized_split", Shuffle},
        Piece{"quantized_elemwise_mul", Gate}));

}  // namespace
}  // namespace requant::test
