#include "graph_pass/passes.h"
#include "kernel/isa.h"
#include "support/errors.h"
#include "support/network.h"

namespace requant::test {
namespace {

using testing::ElementsAre;

/// Layers, adds and clamps that read any of the latest tensors, so that many have several readers.
Model RandomNetwork(unsigned seed) {
  Network net(seed);
  Random& random = net.random;
  const int64_t channels = random.Pick<int64_t>({3, 16, 36});
  std::vector<Edge> tensors{net.Conv(net.data, 3, channels)};
  const auto recent = [&] {
    return tensors[std::max<int64_t>(static_cast<int64_t>(tensors.size()) - random.Int(1, 3), 0)];
  };
  const auto layer = [&](Edge in) {
    if (random.Int(0, 5) > 0) {
      const std::string groups = std::to_string(random.Pick<int64_t>({1, 1, channels}));
      return net.Conv(in, channels, channels, random.Pick<int64_t>({1, 3}),
                      {{"num_group", groups}});
    }
    return net.Op("Deconvolution",
                  {in, net.Constant(random.Normal({channels, channels, 1, 1}, 0.2F))},
                  {{"kernel", "(1,1)"}, {"num_filter", std::to_string(channels)}});
  };
  const auto pooled = [&] { return net.Op("Pooling", {recent()}, {{"global_pool", "True"}}); };
  for (int block = 0; block < 5; ++block) {
    const int64_t kind = random.Int(0, 5);
    Edge x = layer(kind == 0 ? pooled() : recent());
    if (kind < 5) {
      const Edge other = kind == 1 ? pooled() : kind == 2 ? layer(recent()) : recent();
      x = net.Op("broadcast_add", random.Flip() ? std::vector{x, other} : std::vector{other, x});
    }
    if (random.Flip()) tensors.push_back(x);
    if (random.Flip()) {
      x = random.Flip() ? net.Relu(x) : net.Op("clip", {x}, {{"a_min", "-0.3"}, {"a_max", "1.5"}});
    }
    tensors.push_back(x);
  }
  const Edge last = layer(tensors.back());
  return net.Done({last, recent()});
}

TEST(Fuse, ChangesNoIntegerOnAnyInstructionSetOrThreadCount) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const Model model = RandomNetwork(seed);
    const Tensor data = Random(seed).Normal({2, 3, 7, 6});
    const QuantizeMode mode = seed % 2 == 0 ? QuantizeMode::kSmart : QuantizeMode::kFull;
    const Model quantized =
        QuantizeOn(model, {data},
                   With(seed % 5 == 0 ? CalibrationMethod::kNone : CalibrationMethod::kMse, mode))
            .model;
    const std::vector<NamedTensor> fused = Session(quantized, {2, true}).Run({{"data", data}});
    const kernel::IsaOverride scalar(kernel::Isa::kScalar);
    const std::vector<NamedTensor> plain = Session(quantized, {1, false}).Run({{"data", data}});
    const Tensor in_float = RunOn(model, data, {1, false});
    for (size_t i = 0; i < plain.size(); ++i) {
      ASSERT_TRUE(SameBits(fused[i].tensor, plain[i].tensor));
    }
    ASSERT_GT(Sqnr(plain[0].tensor, in_float), 20);
    ASSERT_GT(Sqnr(RunOn(model, data), in_float), 100);
  }
}

TEST(Fuse, JoinsSmoothingWithItsQuantizerAndChangesNoBit) {
  for (const int64_t cols : {3, 16, 77, 2100, 17000}) {
    for (const char* type : {"uint8", "int8"}) {
      Network net;
      const auto smooth = [&](int axis, int64_t channels) {
        std::vector<Edge> inputs{net.data};
        for (int i = 0; i < 3; ++i) inputs.push_back(net.Constant(net.random.Normal({channels})));
        inputs.push_back(net.Constant(Tensor({channels}, std::vector(channels, 0.5F))));
        return net.Op("BatchNorm", inputs,
                      {{"axis", std::to_string(axis)}, {"fix_gamma", "False"}});
      };
      const auto round = [&](Edge data) {
        return net.Op("_requant_quantize_rows", {data}, {{"out_type", type}});
      };
      const Edge codes = round(smooth(-1, cols));
      const Edge shared = smooth(-1, cols);
      const Model model = net.Done(
          {codes, {codes.node, 1}, {codes.node, 2}, round(smooth(0, 5)), round(shared), shared});
      const std::vector<std::string> ops = OpsOf(FuseSmoothing(model.graph()));
      EXPECT_EQ(std::count(ops.begin(), ops.end(), "fused_quantize_rows"), 1);
      EXPECT_EQ(std::count(ops.begin(), ops.end(), "BatchNorm"), 2);

      const Tensor data = net.random.Normal({5, cols});
      data.data<float>()[1] = NAN;
      data.data<float>()[cols] = INFINITY;
      const std::vector<NamedTensor> apart = Session(model, {1, false}).Run({{"data", data}});
      for (const kernel::Isa isa : kernel::SupportedIsas()) {
        const kernel::IsaOverride only(isa);
        const std::vector<NamedTensor> joined = Session(model).Run({{"data", data}});
        for (size_t i = 0; i < 3; ++i) {
          EXPECT_TRUE(SameBits(joined[i].tensor, apart[i].tensor)) << cols << " " << type;
        }
      }
    }
  }
}

TEST(Fuse, TheLaterOfTwoLayersTakesTheirAdd) {
  Network net;
  const Edge first = net.Conv(net.data, 2, 2, 1, {}, "first");
  const Edge second = net.Conv(net.data, 2, 2, 1, {}, "second");
  const Graph fused = Fuse(net.Done({net.Relu(net.Op("elemwise_add", {second, first}))}).graph());
  EXPECT_THAT(OpsOf(fused), ElementsAre("Convolution", "fused_conv"));
  EXPECT_EQ(fused.nodes.back().name, "second");
}

TEST(FuseRelu, JoinsAddsThatNoLayerTookAndChangesNoInteger) {
  for (const DType dtype : {DType::kUint8, DType::kInt8}) {
    for (const Attrs& range : {Attrs{}, Calibrated(-3, 2, ToString(dtype))}) {
      Network net;
      const auto all = [](Edge first) {
        return std::vector<Edge>{first, {first.node, 1}, {first.node, 2}};
      };
      const auto relu = [&](Edge in) {
        return net.Op("_contrib_quantized_act", all(in), {{"act_type", "relu"}});
      };
      const std::vector<Edge> q =
          all(net.Op("_contrib_quantize_v2", {net.data}, {{"out_type", ToString(dtype)}}));
      const Edge sum = relu(
          net.Op("_contrib_quantized_elemwise_add", {q[0], q[0], q[1], q[2], q[1], q[2]}, range));
      const Model model =
          net.Done({sum, relu(net.Op("_requant_quantized_add_scalar", q, {{"scalar", "-0.5"}}))});
      EXPECT_THAT(OpsOf(FuseRelu(model.graph())),
                  ElementsAre("quantize_v2", "quantized_add_relu", "quantized_add_scalar_relu"));
      const Feed feed{{"data", net.random.Normal({100})}};
      const std::vector<NamedTensor> fused = Session(model, {1, true}).Run(feed);
      const std::vector<NamedTensor> plain = Session(model, {1, false}).Run(feed);
      for (size_t i = 0; i < plain.size(); ++i)
        EXPECT_TRUE(SameBits(fused[i].tensor, plain[i].tensor));
    }
  }
}

TEST(Fuse, LeavesAResultThatIsReadTwice) {
  Network net;
  const Edge conv = net.Conv(net.data, 2, 2);
  EXPECT_THAT(OpsOf(Fuse(net.Done({net.Relu(conv), conv}).graph())),
              ElementsAre("Convolution", "Activation"));
}

}  // namespace
}  // namespace requant::test
