// The schemes that give a layer more precision, and the repair that finds where they are needed.

#include <cmath>

#include "graph_pass/passes.h"
#include "kernel/isa.h"
#include "runtime/program.h"
#include "support/network.h"

namespace requant::test {
namespace {

constexpr int64_t kChannels = 24;

Edge Swish(Network& net, Edge x) { return net.Op("elemwise_mul", {x, net.Op("sigmoid", {x})}); }

/// Expands to channels whose sizes span `spread`, and has a depthwise layer even them out again.
Model GatedBlock(float spread) {
  Network net;
  const Tensor expand = net.random.Normal({kChannels, 8, 1, 1}, 0.35F);
  const Tensor filter = net.random.Normal({kChannels, 1, 3, 3}, 0.3F);
  for (int64_t channel = 0; channel < kChannels; ++channel) {
    const float size = std::pow(spread, -static_cast<float>(channel) / (kChannels - 1));
    for (int64_t i = 0; i < 8; ++i) expand.data<float>()[channel * 8 + i] *= 10 * size;
    for (int64_t i = 0; i < 9; ++i) filter.data<float>()[channel * 9 + i] /= 10 * size;
  }
  const std::string count = std::to_string(kChannels);
  const Edge wide =
      net.Op("Convolution", {net.data, net.Constant(expand)},
             {{"kernel", "(1,1)"}, {"num_filter", count}, {"no_bias", "True"}}, "expand");
  const Edge mixed = net.Op("Convolution", {Swish(net, wide), net.Constant(filter)},
                            {{"kernel", "(3,3)"},
                             {"pad", "(1,1)"},
                             {"num_filter", count},
                             {"num_group", count},
                             {"no_bias", "True"}},
                            "depthwise");
  return net.Done({net.Conv(Swish(net, mixed), kChannels, 8, 1, {}, "project")});
}

std::vector<Tensor> Images(unsigned seed, int count) {
  Random random(seed);
  std::vector<Tensor> images;
  images.reserve(count);
  for (int i = 0; i < count; ++i) images.push_back(random.Normal({1, 8, 7, 7}));
  return images;
}

double SqnrOnOthers(const Model& quantized, const Model& model) {
  const Tensor data = Random(99).Normal({8, 8, 7, 7});
  return Sqnr(RunOn(quantized, data), RunOn(model, data));
}

TEST(GatedNetworks, KeepTheirSmallChannelsWithoutAFloatLayer) {
  for (const float spread : {1e3F, 1e6F}) {
    const Model model = GatedBlock(spread);
    QuantizeOptions plain;
    plain.disable = {"int16", "repair"};
    ASSERT_LT(SqnrOnOthers(QuantizeOn(model, Images(1, 32), plain).model, model), 10);

    // Statistics alone show the need.
    QuantizeOptions unmeasured;
    unmeasured.disable = {"repair"};
    const Model quantized = QuantizeOn(model, Images(1, 32), unmeasured).model;
    EXPECT_GT(SqnrOnOthers(quantized, model), 25) << spread;
    EXPECT_THAT(Inspect(quantized).float_layers, testing::IsEmpty());
    EXPECT_THAT(Inspect(quantized).cpu_dependent_nodes, testing::IsEmpty());
    // The functions, the factors and the rounding are the layers' own work.
    EXPECT_THAT(OpsOf(Compile(quantized.graph(), true)),
                testing::ElementsAre("quantize_v2", "fused_quantized_conv", "int16_conv",
                                     "fused_quantized_conv"));
  }
}

TEST(Repair, GoesOnUntilTheModelIsSoundAndSaysWhatThatCost) {
  const Model model = GatedBlock(1e3F);
  for (const Target target : {Target::kRequant, Target::kOnnx}) {
    QuantizeOptions options = With(CalibrationMethod::kMse);
    options.target = target;
    options.enable = {"repair"};
    const QuantizeResult result = QuantizeOn(model, Images(1, 64), options);
    EXPECT_GT(SqnrOnOthers(result.model, model), 20);
    EXPECT_THAT(result.check->damage, testing::IsEmpty());
    ASSERT_TRUE(result.repair);
    EXPECT_LT(result.repair->sqnr_before_db, 15);
    EXPECT_GT(result.repair->slowdown, 1);
    const auto in_float = static_cast<int>(Inspect(result.model).float_layers.size());
    EXPECT_EQ(result.repair->float_layers, in_float);
    // Float comes last, and so only where the target has nothing finer.
    EXPECT_EQ(in_float > 0, target == Target::kOnnx);
  }
}

TEST(Repair, MendsDamageThatALooseGoalWouldLeave) {
  const Model model = GatedBlock(1e3F);
  QuantizeOptions options = With(CalibrationMethod::kMse);
  options.enable = {"repair"};
  options.goal.emplace().min_sqnr_db = -100;
  const QuantizeResult result = QuantizeOn(model, Images(1, 64), options);
  EXPECT_GT(SqnrOnOthers(result.model, model), 20);
  EXPECT_THAT(result.check->damage, testing::IsEmpty());
  EXPECT_TRUE(result.goal->is_met);
}

TEST(GatedNetworks, ComeOutTheSameFromTheirSavedRanges) {
  const Model model = GatedBlock(1e3F);
  std::vector<Batch> batches;
  for (const Tensor& image : Images(1, 32)) batches.push_back({{{"data", image}}, {}, ""});
  QuantizeOptions options;
  options.statistics = Calibration::Gather(model, *OpenData(batches));
  const QuantizeResult first = Quantize(model, nullptr, options);
  options.ranges = first.ranges;
  const Tensor data = Images(2, 1)[0];
  EXPECT_TRUE(
      SameBits(RunOn(Quantize(model, nullptr, options).model, data), RunOn(first.model, data)));
  EXPECT_GT(SqnrOnOthers(first.model, model), 25);
}

TEST(Repair, SparesATableWhoseRoundingDoesTheDamage) {
  constexpr int64_t kWords = 2100;
  Network net;
  const Tensor table = net.random.Normal({kWords, 32});
  const Tensor weight = net.random.Normal({8, 32}, 0.2F);
  // One huge column, which nothing reads, takes each row's range.
  for (int64_t word = 0; word < kWords; ++word) table.data<float>()[word * 32] = 500;
  for (int64_t row = 0; row < 8; ++row) weight.data<float>()[row * 32] = 0;
  const Edge rows = net.Op("Embedding", {net.data, net.Constant(table)},
                           {{"input_dim", std::to_string(kWords)}, {"output_dim", "32"}}, "table");
  const Model model = net.Done({net.Dense(net.Op("sin", {rows}), weight)});
  std::vector<Tensor> words(64);
  for (Tensor& word : words) word = Floats({static_cast<double>(net.random.Int(0, kWords - 1))});
  QuantizeOptions plain;
  plain.disable = {"repair"};
  const QuantizeResult damaged = QuantizeOn(model, words, plain);
  ASSERT_LT(damaged.check->outputs[0].sqnr_db, 10);
  const QuantizeResult repaired = QuantizeOn(model, words);
  EXPECT_GT(repaired.check->outputs[0].sqnr_db, 30);
  EXPECT_EQ(repaired.left_in_float.at(0).name, "table");
}

TEST(Schemes, AnyMixGivesTheSameBitsFusedOrNotOnEveryInstructionSet) {
  for (unsigned seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Network net(seed);
    Random& random = net.random;
    const int64_t channels = random.Pick<int64_t>({3, 16, 40});
    const std::string groups = std::to_string(channels);
    Edge x = net.data;
    int64_t inputs = 8;
    for (int layer = 0; layer < 4; ++layer) {
      const bool is_depthwise = layer > 0 && random.Flip();
      x = net.Conv(x, std::exchange(inputs, channels), channels, random.Pick<int64_t>({1, 1, 3}),
                   is_depthwise ? Attrs{{"num_group", groups}} : Attrs());
      if (const int64_t kind = random.Int(0, 2); kind > 0)
        x = kind == 1 ? Swish(net, x) : net.Relu(x);
    }
    const Model model = net.Done({net.Dense(x, random.Normal({5, channels * 49}, 0.1F))});
    const Tensor data = random.Normal({2, 8, 7, 7});
    Recipe recipe = ChooseRecipe(model, OpenData({{{{"data", data}}, {}, ""}}).get(),
                                 With(CalibrationMethod::kNaive));
    for (const Node& node : recipe.model.graph().nodes) {
      const Scheme scheme = random.Pick({Scheme::kPerTensor, Scheme::kPerRow, Scheme::kInt16});
      if (node.op == nullptr) continue;
      const bool is_layer = AttrOf<FWeights>(node) != nullptr;
      recipe.nodes[node.name].scheme = !is_layer                       ? Scheme::kFloat
                                       : QuantizedFormOf(node, scheme) ? scheme
                                                                       : Scheme::kInt16;
    }
    const Model quantized = SetCalibrationTable(QuantizeGraph(recipe), recipe.ranges);
    for (const NodeInfo& node : ListNodes(quantized)) {
      if (recipe.nodes.count(node.name) > 0) {
        EXPECT_EQ(node.scheme, recipe.SchemeOf(node.name)) << node.name;
      }
    }
    const kernel::IsaOverride scalar(kernel::Isa::kScalar);
    const Tensor plain = RunOn(quantized, data, {1, false});
    ASSERT_GT(Sqnr(plain, RunOn(model, data)), 25);
    for (const kernel::Isa isa : kernel::SupportedIsas()) {
      const kernel::IsaOverride chosen(isa);
      ASSERT_TRUE(SameBits(RunOn(quantized, data, {2, true}), plain)) << kernel::ToString(isa);
    }
  }
}

}  // namespace
}  // namespace requant::test
