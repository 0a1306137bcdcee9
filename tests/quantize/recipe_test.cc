// Quantizing in steps, as users may.

#include "requant/recipe.h"

#include "support/errors.h"
#include "support/network.h"

namespace requant::test {
namespace {

class InSteps : public testing::Test {
 protected:
  static Model Build() {
    Network net;
    const Edge stem = net.Relu(net.Conv(net.data, 3, 8, 3, {}, "stem"));
    const Edge sum =
        net.Op("elemwise_add", {net.Conv(stem, 8, 8, 3, {}, "block"), stem}, {}, "sum");
    const Edge pooled =
        net.Op("Pooling", {sum}, {{"global_pool", "True"}, {"pool_type", "avg"}}, "pool");
    return net.Done({net.Dense(pooled, net.random.Normal({4, 8}), net.random.Normal({4}), "fc")});
  }

  Recipe Chosen(const QuantizeOptions& options = {}) const {
    return ChooseRecipe(model_, OpenData({{{{"data", data_}}, {}, ""}}).get(), options);
  }
  static Model Run(const Recipe& recipe) {
    return SetCalibrationTable(QuantizeGraph(recipe), recipe.ranges);
  }
  std::vector<float> ResultOf(const Model& model) const {
    return RunOn(model, data_).ToVector<float>();
  }
  static NodeInfo NodeOf(const Model& model, const std::string& name) {
    for (const NodeInfo& node : ListNodes(model)) {
      if (node.name == name) return node;
    }
    ADD_FAILURE() << "no node " << name;
    return {};
  }

  const Model model_ = Build();
  const Tensor data_ = Random(2).Normal({16, 3, 6, 6});
};

TEST_F(InSteps, GiveWhatQuantizeGives) {
  EXPECT_EQ(ResultOf(Run(Chosen())), ResultOf(QuantizeOn(model_, {data_}).model));
}

TEST_F(InSteps, EveryNodeHasASchemeAndAReason) {
  QuantizeOptions options;
  options.exclude = {"block"};
  const Recipe recipe = Chosen(options);
  for (const NodeInfo& node : ListNodes(recipe.model)) {
    EXPECT_NE(recipe.nodes.at(node.name).reason, "") << node.name;
  }
  EXPECT_EQ(recipe.SchemeOf("stem"), Scheme::kPerTensor);
  EXPECT_EQ(recipe.SchemeOf("block"), Scheme::kFloat);
  EXPECT_EQ(recipe.nodes.at("block").reason, "excluded");
}

TEST_F(InSteps, ThePassNeedsNoDataAndTheTableFixesTheRanges) {
  const Model uncalibrated = QuantizeGraph(ChooseRecipe(model_, nullptr));
  EXPECT_THAT(Inspect(uncalibrated).int8_layers, testing::ElementsAre("stem", "block", "fc"));
  EXPECT_THAT(Inspect(uncalibrated).batch_dependent_nodes, testing::Not(testing::IsEmpty()));
  EXPECT_GT(Sqnr(RunOn(uncalibrated, data_), RunOn(model_, data_)), 25);

  const Model calibrated =
      SetCalibrationTable(uncalibrated, Chosen(With(CalibrationMethod::kNaive)).ranges);
  EXPECT_THAT(Inspect(calibrated).batch_dependent_nodes, testing::IsEmpty());
  EXPECT_GT(Sqnr(RunOn(calibrated, data_), RunOn(model_, data_)), 25);

  const NodeInfo sum = NodeOf(SetCalibrationTable(calibrated, {{"sum_output", {-1, 3}}}), "sum");
  EXPECT_EQ(sum.range, std::pair(-1.0F, 3.0F));
  EXPECT_THAT(sum.inputs, testing::ElementsAre("block_output", "Activation_output"));
  EXPECT_THAT(sum.outputs, testing::ElementsAre("sum_output"));
}

TEST_F(InSteps, AnySchemeMayBeEdited) {
  const Recipe chosen = Chosen();
  for (const auto& [name, node] : chosen.nodes) {
    Recipe recipe = chosen;
    recipe.nodes[name].scheme = name == "fc" ? Scheme::kPerRow : Scheme::kFloat;
    const Model quantized = Run(recipe);
    EXPECT_EQ(NodeOf(quantized, name).scheme, recipe.SchemeOf(name));
    EXPECT_GT(Sqnr(RunOn(quantized, data_), RunOn(model_, data_)), 25) << name;
  }
}

TEST_F(InSteps, AnEditFindsItsRangesInTheTable) {
  QuantizeOptions options = With(CalibrationMethod::kNaive);
  options.exclude = {"pool", "fc"};
  Recipe recipe = Chosen(options);
  recipe.nodes["fc"].scheme = Scheme::kPerTensor;
  EXPECT_THAT(Inspect(Run(recipe)).batch_dependent_nodes, testing::IsEmpty());
}

TEST_F(InSteps, ANegativeRangeMakesATensorSignedForMxnet) {
  QuantizeOptions options;
  options.target = Target::kMxnet;
  Recipe recipe = Chosen(options);
  recipe.tensors["data"].dtype = DType::kUint8;
  const Graph graph = Run(recipe).graph();
  EXPECT_EQ(graph.nodes[1].attrs.at("out_type"), "int8");
}

TEST_F(InSteps, AWrongEditIsNamed) {
  const auto with = [&](const std::string& name, Scheme scheme) {
    Recipe recipe = Chosen();
    recipe.nodes[name].scheme = scheme;
    return QuantizeGraph(recipe);
  };
  EXPECT_THAT(ErrorOf([&] { with("stme", Scheme::kFloat); }), Mentions("'stme'", "no such node"));
  EXPECT_THAT(ErrorOf([&] { with("pool", Scheme::kPerRow); }), Mentions("'pool'", "per-row"));
  EXPECT_THAT(ErrorOf([&] { with("fc", Scheme::kPerRowState); }),
              Mentions("'fc'", "no recurrent layer"));
  const Model quantized = QuantizeGraph(Chosen());
  const auto table = [&](const Ranges& ranges) { SetCalibrationTable(quantized, ranges); };
  EXPECT_THAT(ErrorOf([&] { table({{"sum", {0, 1}}}); }), Mentions("'sum'", "no such tensor"));
  EXPECT_THAT(ErrorOf([&] {
                table({{"sum_output", {2, 1}}});
              }),
              Mentions("'sum_output'", "smaller"));
}

TEST_F(InSteps, AutoIsItsTechniquesAndNothingElse) {
  const std::vector<std::string> all{"headroom",     "function-ranges", "row-ranges", "int16",
                                     "equalization", "smoothquant",     "repair"};
  QuantizeOptions built_up = With(CalibrationMethod::kMse);
  built_up.enable = all;
  QuantizeOptions stripped;
  stripped.disable = all;
  const std::vector<float> automatic = ResultOf(Run(Chosen()));
  const std::vector<float> plain = ResultOf(Run(Chosen(With(CalibrationMethod::kMse))));
  EXPECT_EQ(ResultOf(Run(Chosen(built_up))), automatic);
  EXPECT_EQ(ResultOf(Run(Chosen(stripped))), plain);
  EXPECT_NE(automatic, plain);
  stripped.disable.emplace_back("gptq");
  EXPECT_NE(ResultOf(Run(Chosen(stripped))), plain);
  stripped.disable = {"gtpq"};
  EXPECT_THAT(ErrorOf([&] { Chosen(stripped); }), Mentions("'gtpq'", "'gptq'"));
}

}  // namespace
}  // namespace requant::test
