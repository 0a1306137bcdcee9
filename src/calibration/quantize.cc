// The steps of quantizing, in their order.

#include "requant/quantize.h"

#include "calibration/batches.h"
#include "calibration/build.h"
#include "calibration/held_out.h"
#include "core/threads.h"
#include "graph/inference.h"
#include "graph/recurrent_layers.h"
#include "graph_pass/passes.h"
#include "io/target_mark.h"
#include "kernel/isa.h"

namespace requant {
namespace {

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

std::vector<FloatNode> LeftInFloat(const Graph& graph, const NodeChoice& choice,
                                   const Graph& quantized) {
  std::set<std::string> in_integers;
  for (const Node& node : quantized.nodes) {
    if (ComputesInIntegers(node)) in_integers.insert(node.name);
  }
  std::vector<FloatNode> nodes;
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.op == nullptr || choice.twins[id] || choice.by_rows[id] ||
        in_integers.count(node.name) > 0)
      continue;
    const std::string& reason = choice.reasons[id];
    nodes.push_back({node.name, node.op->name, reason.empty() ? "it has no int8 form" : reason});
  }
  return nodes;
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
  CheckSamples samples(options.method == CalibrationMethod::kAuto);
  if (calibration != nullptr) {
    StatisticsCollector collector(graph, threads, options.method);
    ForEachBatch(*calibration, options.on_progress, [&](const Batch& batch) {
      if (samples.Offer(batch)) collector.Add(batch.feed);
    });
    statistics = std::move(collector).TakeStatistics();
  }
  DeclareInputs(graph, statistics.inputs);
  MarkTarget(graph, options.target);

  const Builder builder(graph, statistics, options, is_excluded);
  const Decisions decisions = builder.Decide({});
  const Model quantized(builder.Build(decisions.recipe));
  QuantizeResult result{quantized,          {},
                        decisions.warnings, LeftInFloat(graph, decisions.nodes, quantized.graph()),
                        samples.batches(),  samples.are_held_out()};
  const std::vector<Node>& nodes = result.model.graph().nodes;
  if (std::none_of(nodes.begin(), nodes.end(), ComputesInIntegers)) {
    result.warnings.emplace_back("no node was quantized: each is excluded, or has no int8 form");
  }
  if (!samples.batches().empty()) {
    result.check = Compare(Model(std::move(graph)), result.model, *OpenData(samples.batches()),
                           {threads, nullptr});
  }
  return result;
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
