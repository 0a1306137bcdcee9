// The steps of quantizing, in their order.

#include "requant/quantize.h"

#include "calibration/batches.h"
#include "calibration/choose_recipe.h"
#include "calibration/exclusions.h"
#include "calibration/round_weights.h"
#include "core/threads.h"
#include "graph/inference.h"
#include "graph/recurrent_layers.h"
#include "graph_pass/passes.h"
#include "graph_pass/recurrent.h"
#include "io/target_mark.h"
#include "kernel/isa.h"

namespace requant {
namespace {

/// Keeps the first batches for the check at the end, within a bound on memory.
class CheckSamples {
 public:
  void Offer(const Batch& batch) {
    constexpr int64_t kMostSamples = 16;
    constexpr size_t kMostBytes = size_t{64} << 20;
    if (samples_ >= kMostSamples || bytes_ >= kMostBytes) return;
    samples_ += std::max<int64_t>(SampleCount(batch), 1);
    batches_.push_back({{}, {}, batch.origin});
    for (const auto& [name, tensor] : batch.feed) {
      // A source may reuse its memory for the next batch.
      batches_.back().feed[name] = tensor.Clone();
      bytes_ += tensor.bytes();
    }
  }

  std::optional<Comparison> Check(const Model& reference, const Model& model, int threads) const {
    if (batches_.empty()) return std::nullopt;
    return Compare(reference, model, *OpenData(batches_), {threads, nullptr});
  }

 private:
  std::vector<Batch> batches_;
  int64_t samples_ = 0;
  size_t bytes_ = 0;
};

void RequireFloatModel(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (ComputesInIntegers(node)) {
      Fail("the model is quantized already: node '{}' is a {}. Quantize the float model instead",
           node.name, node.op->name);
    }
    if (node.is_parameter && !node.is_constant()) {
      Fail("the parameter '{}' has no values. Load the model with its parameter file", node.name);
    }
  }
}

/// Fills in what the model leaves out. A quantizer would take integer data for codes, so an input
/// keeps the type that it had here. Its shape is only a default.
void DeclareInputs(Graph& graph, const std::map<std::string, TensorInfo>& inputs) {
  std::vector<Node*> unshaped;
  std::map<std::string, Shape> one_sample;
  for (Node& node : graph.nodes) {
    if (!node.is_input()) continue;
    const TensorInfo seen =
        inputs.empty() ? TensorInfo{node.name, DType::kFloat32, {}} : inputs.at(node.name);
    if (!node.dtype) node.dtype = seen.dtype;
    if (node.shape || !seen.shape || seen.shape->rank() < 2) continue;
    unshaped.push_back(&node);
    one_sample[node.name] = *seen.shape;
    one_sample[node.name][0] = 1;
  }
  // A graph whose first axis is no batch has no shape with that axis open.
  try {
    InferShapes(graph, one_sample);
  } catch (const Error&) {
    return;
  }
  for (Node* node : unshaped) {
    node->shape = one_sample[node->name];
    (*node->shape)[0] = Shape::kOpen;
  }
}

std::map<std::string, LayerData> DataOfLayers(const Graph& graph, const Recipe& recipe,
                                              const Statistics& statistics) {
  std::map<std::string, LayerData> layers;
  for (const Node& node : graph.nodes) {
    if (AttrOf<FWeights>(node) == nullptr) continue;
    const TensorRecipe data = recipe.Of(graph.TensorName(node.inputs[0]));
    if (!data.range) continue;
    const auto moments = statistics.layers.find(node.name);
    const bool measured = moments != statistics.layers.end() && moments->second.count() > 0;
    layers[node.name] = {StepOf(EncodingOf(*data.range, data.dtype)),
                         measured ? &moments->second : nullptr};
  }
  return layers;
}

template <class Value>
Value Choose(const char* what, const std::string& name,
             const std::vector<std::pair<std::string, Value>>& choices) {
  std::vector<std::string> names;
  for (const auto& [choice, value] : choices) {
    if (choice == name) return value;
    names.push_back(choice);
  }
  Fail("there is no {} '{}'. The choices are {}", what, name, QuoteList(names));
}

}  // namespace

QuantizeResult Quantize(const Model& model, DataSource* calibration,
                        const QuantizeOptions& options) {
  const bool calibrates = options.method != CalibrationMethod::kNone;
  if (calibrates && calibration == nullptr) {
    Fail("there is no calibration data. Give some, or use the method 'none'");
  }
  RequireFloatModel(model.graph());
  kernel::ActiveIsa();  // Throws for a bad REQUANT_ISA, before a sample can be blamed for it.
  const int threads = ResolveThreadCount(options.threads);
  const ThreadScope scope(threads);

  Graph graph = Simplify(model.graph());
  const Exclusions is_excluded(options, model.graph(), graph);
  // Stock MXNet has no operator for a merged function.
  if (options.target != Target::kMxnet) graph = MergeFunctions(graph, is_excluded);

  Statistics statistics;
  CheckSamples samples;
  if (calibration != nullptr) {
    StatisticsCollector collector(graph, threads, options.method);
    ForEachBatch(*calibration, options.on_progress, [&](const Batch& batch) {
      collector.Add(batch.feed);
      samples.Offer(batch);
    });
    statistics = std::move(collector).TakeStatistics();
  }
  DeclareInputs(graph, statistics.inputs);
  MarkTarget(graph, options.target);

  std::vector<std::string> warnings;
  const TargetTraits& target = TraitsOf(options.target);
  const Twins twins = ChooseNodes(graph, options.mode, target, [&](const Node& node) {
    return is_excluded(node) || (calibrates && statistics.nodes_that_ran.count(node.name) == 0);
  });
  const Recipe recipe = ChooseRecipe(graph, twins, statistics, options.method, target, warnings);
  const Graph rewritten = SetCalibrationTable(QuantizeGraph(graph, recipe), recipe);
  Graph rounded =
      FoldConstants(RoundWeights(rewritten, DataOfLayers(graph, recipe, statistics), target));
  // Only our own kernels are both exact and fast on a recurrence.
  if (options.target == Target::kRequant) {
    rounded = QuantizeRecurrent(rounded, std::not_fn(is_excluded), /*pair_bounded=*/true);
  }
  if (std::none_of(rounded.nodes.begin(), rounded.nodes.end(), ComputesInIntegers)) {
    warnings.emplace_back("no node was quantized: each is excluded, or has no int8 form");
  }
  const Model quantized(std::move(rounded));
  return {quantized, samples.Check(Model(std::move(graph)), quantized, threads), warnings};
}

CalibrationMethod ParseCalibrationMethod(const std::string& name) {
  return Choose<CalibrationMethod>("calibration method", name,
                                   {{"auto", CalibrationMethod::kAuto},
                                    {"naive", CalibrationMethod::kNaive},
                                    {"entropy", CalibrationMethod::kEntropy},
                                    {"percentile", CalibrationMethod::kPercentile},
                                    {"mse", CalibrationMethod::kMse},
                                    {"none", CalibrationMethod::kNone}});
}

Target ParseTarget(const std::string& name) {
  return Choose<Target>(
      "target", name,
      {{"requant", Target::kRequant}, {"mxnet", Target::kMxnet}, {"onnx", Target::kOnnx}});
}

QuantizeMode ParseQuantizeMode(const std::string& name) {
  return Choose<QuantizeMode>("mode", name,
                              {{"smart", QuantizeMode::kSmart}, {"full", QuantizeMode::kFull}});
}

}  // namespace requant
