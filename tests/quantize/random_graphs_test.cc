// What must hold for any graph. REQUANT_SEEDS=17 replays one seed, and REQUANT_SEEDS=0-9999 tries
// many.

#include <gmock/gmock.h>

#include <cstdlib>
#include <iostream>
#include <utility>

#include "core/threads.h"
#include "graph/recurrent_layers.h"
#include "graph/rewrite.h"
#include "graph_pass/passes.h"
#include "graph_pass/quantize/recurrent.h"
#include "graph_pass/simplify/fold_bias.h"
#include "graph_pass/simplify/join_layer_norms.h"
#include "kernel/isa.h"
#include "operator/quantization/output_param.h"
#include "quantize/preparation.h"
#include "quantize/steps.h"
#include "requant/plugin/format.h"
#include "support/errors.h"
#include "support/network.h"
#include "support/random_graph.h"
#include "support/temp_folder.h"
#include "support/yardstick.h"

namespace requant::test {
namespace {

// As multiples of what the noise of 8 bits does.
constexpr double kFloatError = 0.002;
constexpr double kInt8Error = 6;

using Outputs = std::vector<NamedTensor>;

class RandomGraphs : public testing::Test {
 protected:
  /// Checks the first `count` seeds, unless the environment names others.
  void ForEachGraph(unsigned count, const std::function<void(const RandomGraph&)>& check) {
    unsigned first = 0;
    unsigned last = count - 1;
    if (chosen_seeds_ != nullptr) {
      char* rest = nullptr;
      first = last = std::strtoul(chosen_seeds_, &rest, 10);
      if (*rest == '-') last = std::strtoul(rest + 1, &rest, 10);
      ASSERT_TRUE(*rest == '\0' && first <= last) << "REQUANT_SEEDS must be like 17 or 0-9999";
    }
    const ThreadScope scope(1);
    for (seed_ = first; seed_ <= last; ++seed_) {
      // A crash leaves no other trace of its seed.
      std::cerr << "seed " << seed_ << '\r';
      SCOPED_TRACE(Format("REQUANT_SEEDS={}", seed_));
      try {
        const RandomGraph graph = MakeRandomGraph(seed_);
        if (first == last) std::cout << Listing(graph.model.graph()) << Describe(graph.options);
        check(graph);
      } catch (const std::exception& error) {
        ADD_FAILURE() << error.what();
      }
    }
  }

  void Count(const std::string& what, bool has_happened = true) {
    counts_[what] += has_happened ? 1 : 0;
  }

  /// A property that no graph put to the test would hold for nothing.
  void TearDown() override {
    if (chosen_seeds_ != nullptr) return;
    for (const auto& [what, count] : counts_) EXPECT_GE(count, 2) << "too few graphs had: " << what;
  }

  unsigned seed_ = 0;

 private:
  static std::string Describe(const QuantizeOptions& options) {
    return Format("method {}, mode {}, target {}, without {} and {}\n",
                  static_cast<int>(options.method), static_cast<int>(options.mode),
                  static_cast<int>(options.target), QuoteList(options.exclude, 99),
                  QuoteList(options.exclude_ops, 99));
  }

  const char* chosen_seeds_ = std::getenv("REQUANT_SEEDS");
  std::map<std::string, int> counts_;
};

Yardstick YardstickOf(const RandomGraph& graph) {
  std::vector<Feed> feeds;
  feeds.reserve(graph.batches.size());
  for (const Batch& batch : graph.batches) feeds.push_back(batch.feed);
  return {graph.model.graph(), feeds};
}

QuantizeResult Quantized(const RandomGraph& graph) {
  return Quantize(graph.model, OpenData(graph.batches).get(), graph.options);
}

Outputs OutputsOf(const Model& model, const Feed& feed, bool fuse = true) {
  return Session(model, {1, fuse}).Run(feed);
}

testing::AssertionResult AllSameBits(const Outputs& actual, const Outputs& expected) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "outputs are lost";
  for (size_t i = 0; i < actual.size(); ++i) {
    testing::AssertionResult same = SameBits(actual[i].tensor, expected[i].tensor);
    if (!same) return same << " in output " << i;
  }
  return testing::AssertionSuccess();
}

std::vector<std::string> NamesOf(const std::vector<TensorInfo>& tensors) {
  std::vector<std::string> names;
  names.reserve(tensors.size());
  for (const TensorInfo& tensor : tensors) names.push_back(tensor.name);
  return names;
}

bool Contains(const std::vector<std::string>& names, const std::string& name) {
  return std::count(names.begin(), names.end(), name) > 0;
}

bool HasDeadRow(const Tensor& weight) {
  const std::vector<float> values = weight.ToVector<float>();
  const auto length = static_cast<int>(weight.size() / weight.shape()[0]);
  return std::search_n(values.begin(), values.end(), length, 0.0F) != values.end();
}

TEST_F(RandomGraphs, HaveTheOdditiesOfRealOnes) {
  std::set<std::string> operators;
  ForEachGraph(100, [&](const RandomGraph& random) {
    const Graph& graph = random.model.graph();
    const Readers readers(graph);
    const std::vector<std::string>& names = random.given_names;
    Count("an empty name", Contains(names, ""));
    Count("a repeated name", std::count(names.begin(), names.end(), "x") > 1);
    Count("several inputs", random.feed().size() > 1);
    for (const Output& output : graph.outputs) {
      Count("an output that is read inside", !readers.of(output.edge).empty());
      Count("an output that is a variable", graph.producer(output.edge).op == nullptr);
    }
    for (int id = 0; id < graph.size(); ++id) {
      const Node& node = graph.nodes[id];
      if (node.op == nullptr) continue;
      operators.insert(node.op->name);
      Count("a tensor with four readers", readers.of({id, 0}).size() >= 4);
      Count("a later output that is read", node.num_outputs > 1 && !readers.of({id, 1}).empty());
      const auto* info = AttrOf<FWeights>(node);
      if (info == nullptr || !graph.producer(node.inputs[1]).is_constant()) continue;
      const Tensor& weight = graph.producer(node.inputs[1]).value;
      Count("a shared weight", readers.of(node.inputs[1]).size() > 1);
      Count("a dead channel", HasDeadRow(weight));
      Count("an excluded layer", Contains(random.options.exclude, node.name));
      Count("odd sizes", weight.size() % 2 == 1 && weight.size() > 100);
      Count("groups", (*info)(node).groups > 1 && weight.shape()[1] > 1);
      Count("a depthwise layer", (*info)(node).groups > 1 && weight.shape()[1] == 1);
    }
  });
  if (std::getenv("REQUANT_SEEDS") != nullptr) return;
  EXPECT_THAT(operators, testing::IsSupersetOf(
                             {"Convolution",  "Deconvolution", "FullyConnected", "BatchNorm",
                              "Pooling",      "Activation",    "LeakyReLU",      "clip",
                              "elemwise_add", "broadcast_mul", "Concat",         "SliceChannel",
                              "Reshape",      "transpose",     "softmax",        "LayerNorm",
                              "batch_dot",    "dot",           "Embedding",      "RNN"}));
}

/// With another extent on the first axis or the last, in all inputs. The values repeat.
Feed Stretched(Feed feed, Random& random) {
  const bool is_first = random.Flip();
  const int64_t extent = random.Int(0, 9);
  for (auto& [name, tensor] : feed) {
    Shape shape = tensor.shape();
    shape[is_first ? 0 : shape.rank() - 1] = extent;
    const std::vector<float> given = tensor.ToVector<float>();
    std::vector<float> values(shape.size());
    for (size_t i = 0; i < values.size(); ++i) values[i] = given[i % given.size()];
    tensor = Tensor(shape, values);
  }
  return feed;
}

TEST_F(RandomGraphs, GiveTheSameBitsWhateverShapesCameBefore) {
  ForEachGraph(30, [&](const RandomGraph& graph) {
    Random random(seed_);
    for (const Model& model : {graph.model, Quantized(graph).model}) {
      const Session used(model, {1});
      bool last_was_refused = false;
      for (int run = 0; run < 6; ++run) {
        const Feed feed = run == 3 ? graph.feed() : Stretched(graph.feed(), random);
        Outputs expected;
        try {
          expected = OutputsOf(model, feed);
        } catch (const Error& refusal) {
          EXPECT_EQ(ErrorOf([&] { used.Run(feed); }), refusal.what());
          last_was_refused = true;
          continue;
        }
        EXPECT_TRUE(AllSameBits(used.Run(feed), expected)) << "run " << run;
        Count("a run after one that was refused", std::exchange(last_was_refused, false));
        Count("a run at another shape", run > 3);
      }
    }
  });
}

TEST_F(RandomGraphs, EveryPassKeepsTheFloatResult) {
  const std::vector<std::pair<std::string, std::function<Graph(const Graph&)>>> passes{
      {"DropIdentities", DropIdentities},
      {"SpellOut", SpellOut},
      {"FoldConstants", FoldConstants},
      {"FoldBatchNorm", FoldBatchNorm},
      {"JoinLayerNorms", JoinLayerNorms},
      {"SplitRnns", SplitRnns},
      {"MergeFunctions", [](const Graph& graph) { return MergeFunctions(graph); }},
      {"Fuse", [](const Graph& graph) { return Fuse(graph); }},
      {"FoldBiasAdds",
       [](const Graph& graph) { return FoldBiasAdds(graph, [](int) { return false; }); }}};
  ForEachGraph(120, [&](const RandomGraph& random) {
    const Yardstick yardstick = YardstickOf(random);
    const Graph& graph = random.model.graph();
    const std::string before = Listing(graph);
    for (const auto& [name, pass] : passes) {
      const Graph after = pass(graph);
      const bool has_changed = Listing(after) != before;
      Count(name, has_changed);
      if (!has_changed) continue;
      EXPECT_TRUE(yardstick.Near(Interpret(after, random.feed()), yardstick.exact(), kFloatError))
          << name;
    }
    for (const bool fuse : {false, true}) {
      EXPECT_TRUE(yardstick.Near(OutputsOf(random.model, random.feed(), fuse), yardstick.exact(),
                                 kFloatError))
          << "a session with fuse=" << fuse;
    }
  });
}

TEST_F(RandomGraphs, EveryEqualizationKeepsTheFloatResult) {
  ForEachGraph(80, [&](const RandomGraph& random) {
    const Yardstick yardstick = YardstickOf(random);
    QuantizeOptions options = random.options;
    options.method = CalibrationMethod::kAuto;
    options.statistics = Calibration::Gather(random.model, *OpenData(random.batches), 1);
    const Preparation prepared(random.model, nullptr, options);
    const Job job(prepared.blank, options, prepared.exclusions, random.batches);
    Recipe recipe = Settle(job, RunSteps(job, prepared.blank, Stage::kDraft, Stage::kDraft));
    const auto scaled_layers = [&] {
      return std::count_if(recipe.nodes.begin(), recipe.nodes.end(), [](const auto& entry) {
        return !entry.second.data_scaling.gains.empty();
      });
    };
    const auto check = [&](const char* name, Recipe (*step)(const Job&, Recipe)) {
      const auto before = scaled_layers();
      recipe = step(job, recipe);
      Count(name, scaled_layers() > before);
      EXPECT_TRUE(yardstick.Near(Interpret(recipe.model.graph(), random.feed()), yardstick.exact(),
                                 kFloatError))
          << name;
    };
    check("EqualizeChannels", EqualizeChannels);
    check("EqualizeInputs", EqualizeInputs);
    check("ApplySmoothQuant", ApplySmoothQuant);
  });
}

TEST_F(RandomGraphs, QuantizedOnesAreCloseToFloat) {
  std::vector<double> decibels;
  ForEachGraph(120, [&](const RandomGraph& random) {
    const Yardstick yardstick = YardstickOf(random);
    const Model quantized = Quantized(random).model;
    const Outputs outputs = OutputsOf(quantized, random.feed());
    // Entropy calibration cuts tails off, which noise does not stand for.
    const bool clips = random.options.method == CalibrationMethod::kEntropy;
    EXPECT_TRUE(yardstick.Near(outputs, yardstick.exact(), kInt8Error * (clips ? 3 : 1)));
    const double sqnr = Sqnr(outputs[0].tensor, yardstick.exact()[0].tensor);
    if (!std::isnan(sqnr)) decibels.push_back(sqnr);
    const bool has_int8 = !Inspect(quantized).int8_layers.empty();
    Count(Format("int8 by method {}", static_cast<int>(random.options.method)), has_int8);
    Count(Format("int8 in mode {}", static_cast<int>(random.options.mode)), has_int8);
    Count(Format("int8 for target {}", static_cast<int>(random.options.target)), has_int8);
  });
  if (decibels.size() < 100) return;
  std::sort(decibels.begin(), decibels.end());
  EXPECT_GT(decibels[decibels.size() / 10], 25);
}

TEST_F(RandomGraphs, EachLayerKeepsItsNameAndIsInt8UnlessThereIsAReason) {
  ForEachGraph(80, [&](const RandomGraph& random) {
    const QuantizeResult result = Quantized(random);
    const ModelSummary summary = Inspect(result.model);
    const QuantizeOptions& options = random.options;
    std::map<std::string, std::string> reasons;
    for (const FloatNode& node : result.left_in_float) reasons[node.name] = node.reason;
    for (const Node& node : Simplify(random.model.graph()).nodes) {
      if (AttrOf<FWeights>(node) == nullptr) continue;
      SCOPED_TRACE("layer '" + node.name + "': " + reasons[node.name]);
      const bool is_int8 = Contains(summary.int8_layers, node.name);
      EXPECT_NE(is_int8, Contains(summary.float_layers, node.name));
      EXPECT_EQ(is_int8, reasons[node.name].empty());
      if (Contains(options.exclude, node.name) || Contains(options.exclude_ops, node.op->name)) {
        Count("an excluded layer");
        EXPECT_FALSE(is_int8);
      } else if (options.exclude.empty() && options.target == Target::kRequant &&
                 options.mode == QuantizeMode::kFull &&
                 options.method != CalibrationMethod::kAuto) {
        Count("a layer that must be int8");
        EXPECT_TRUE(is_int8);
      }
    }
  });
}

TEST_F(RandomGraphs, NamesChangeNoResult) {
  ForEachGraph(50, [&](const RandomGraph& random) {
    const Model plain = Quantized(MakeRandomGraph(seed_, Naming::kPlain)).model;
    EXPECT_TRUE(AllSameBits(OutputsOf(Quantized(random).model, random.feed()),
                            OutputsOf(plain, random.feed())));
  });
}

TEST_F(RandomGraphs, FusedAndUnfusedPlansGiveTheSameIntegers) {
  ForEachGraph(100, [&](const RandomGraph& random) {
    const Model quantized = Quantized(random).model;
    // The last bits of a float layer depend on what is fused into it.
    const bool has_float_layers = !Inspect(quantized).float_layers.empty();
    const Graph fused = FuseRelu(Fuse(quantized.graph(), /*float_layers_too=*/false));
    Count("a fusion", fused.size() < quantized.graph().size());
    Count("only int8 layers", !has_float_layers);
    const Outputs actual = has_float_layers ? OutputsOf(Model(fused), random.feed(), false)
                                            : OutputsOf(quantized, random.feed(), true);
    EXPECT_TRUE(AllSameBits(actual, OutputsOf(quantized, random.feed(), false)));
    if (has_float_layers) return;
    const kernel::IsaOverride scalar(kernel::Isa::kScalar);
    EXPECT_TRUE(AllSameBits(actual, Interpret(quantized.graph(), random.feed())));
  });
}

/// Copies of all the arrays that a caller hands in.
Outputs Snapshot(const Model& model, const std::vector<Batch>& batches) {
  Outputs arrays;
  for (const Node& node : model.graph().nodes) {
    if (node.is_parameter) arrays.push_back({node.name, node.value.Clone()});
  }
  for (const Batch& batch : batches) {
    for (const auto& [name, tensor] : batch.feed) arrays.push_back({name, tensor.Clone()});
  }
  return arrays;
}

TEST_F(RandomGraphs, ModelsAndFeedsAreLeftUntouched) {
  const TempFolder folder;
  ForEachGraph(50, [&](const RandomGraph& random) {
    const Outputs given = Snapshot(random.model, random.batches);
    const Model quantized = Quantized(random).model;
    const Outputs made = Snapshot(quantized, {});
    for (const Model& model : {random.model, quantized}) {
      for (const bool fuse : {false, true}) {
        // An output must not be a view of an input or a parameter.
        for (const NamedTensor& output : OutputsOf(model, random.feed(), fuse)) {
          std::fill_n(output.tensor.data<float>(), output.tensor.size(), 7.0F);
        }
      }
      Save(model, folder / "x.onnx");
    }
    EXPECT_TRUE(AllSameBits(Snapshot(random.model, random.batches), given));
    EXPECT_TRUE(AllSameBits(Snapshot(quantized, {}), made));
  });
}

Model Reloaded(const Model& model, const std::string& name) {
  const TempFolder folder;
  Save(model, folder / name);
  Model loaded = Load(folder / name);
  EXPECT_EQ(NamesOf(loaded.inputs()), NamesOf(model.inputs()));
  return loaded;
}

TEST_F(RandomGraphs, MxnetFilesChangeNothing) {
  ForEachGraph(80, [&](const RandomGraph& random) {
    const auto expect_same = [&](const Model& model) {
      const Model loaded = Reloaded(model, "x-symbol.json");
      EXPECT_EQ(NamesOf(loaded.outputs()), NamesOf(model.outputs()));
      EXPECT_TRUE(AllSameBits(OutputsOf(loaded, random.feed()), OutputsOf(model, random.feed())));
    };
    expect_same(random.model);
    const Model quantized = Quantized(random).model;
    const bool is_for_stock = random.options.target == Target::kMxnet;
    Count("the target mxnet", is_for_stock);
    if (!is_for_stock) return expect_same(quantized);
    // Such a file has other operators, which round in their own places.
    const Model loaded = Reloaded(quantized, "x-symbol.json");
    const Outputs expected = OutputsOf(quantized, random.feed());
    Outputs actual = OutputsOf(loaded, random.feed());
    for (size_t i = 0; i < std::min(actual.size(), expected.size()); ++i) {
      if (actual[i].name == expected[i].name + "_output") actual[i].name = expected[i].name;
    }
    EXPECT_TRUE(YardstickOf(random).Near(actual, expected, kInt8Error));
    EXPECT_EQ(Inspect(loaded).int8_layers.size(), Inspect(quantized).int8_layers.size());
  });
}

/// No scale stands for its range, so its readers come back from ONNX as float layers.
bool HasTensorOfZeros(const Graph& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [](const Node& node) {
    const std::optional<Range> range = CalibratedRange(node);
    return range && range->magnitude() == 0;
  });
}

TEST_F(RandomGraphs, OnnxFilesChangeNothingButTies) {
  ForEachGraph(80, [&](const RandomGraph& random) {
    const Yardstick yardstick = YardstickOf(random);
    EXPECT_TRUE(yardstick.Near(OutputsOf(Reloaded(random.model, "x.onnx"), random.feed()),
                               yardstick.exact(), kFloatError));
    const Model quantized = Quantized(random).model;
    const Model loaded = Reloaded(quantized, "x.onnx");
    const Outputs expected = OutputsOf(quantized, random.feed());
    const Outputs actual = OutputsOf(loaded, random.feed());
    // A tie that rounds the other way moves one code, which is less than noise on all of them.
    // Where a range from run time is only handed on, the file does not round at all.
    const bool is_dynamic = random.options.method == CalibrationMethod::kNone;
    EXPECT_TRUE(yardstick.Near(actual, expected, is_dynamic ? kInt8Error : 2));
    Count("the same codes", yardstick.Near(actual, expected, kFloatError));
    if (random.options.target != Target::kOnnx || is_dynamic ||
        HasTensorOfZeros(quantized.graph())) {
      return;
    }
    Count("the target onnx");
    EXPECT_EQ(Inspect(loaded).int8_layers.size(), Inspect(quantized).int8_layers.size());
  });
}

}  // namespace
}  // namespace requant::test
