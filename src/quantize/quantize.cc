// The steps of quantizing, in their order.

#include "requant/quantize.h"

#include "check/compare/measure.h"
#include "check/verdict/faults.h"
#include "check/verdict/verdict.h"
#include "core/threads.h"
#include "data/batches.h"
#include "data/held_out.h"
#include "graph/inference.h"
#include "graph/recurrent_layers.h"
#include "graph_pass/fold_bias.h"
#include "graph_pass/passes.h"
#include "quantize/build.h"
#include "quantize/repair/pursue_goal.h"
#include "quantize/statistics/float_graph.h"

namespace requant {
namespace {

/// Fills in what the model leaves out. A quantizer would take integer data for codes, so an input
/// keeps the type that it had here. Its shape is only a default.
void DeclareInputs(Graph& graph, const std::map<std::string, TensorInfo>& inputs) {
  std::vector<Node*> unshaped;
  std::map<std::string, Shape> one_sample;
  for (Node& node : graph.nodes) {
    if (!node.is_input()) continue;
    const TensorInfo seen =
        inputs.empty() ? TensorInfo{node.name, DType::kFloat32, {}} : EntryOf(inputs, node.name);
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
    if (node.op == nullptr || choice.is_quantized(id) || in_integers.count(node.name) > 0) continue;
    const std::string& reason = choice.reasons[id];
    nodes.push_back({node.name, node.op->name, reason.empty() ? "it has no int8 form" : reason});
  }
  return nodes;
}

Ranges RangesOf(const Recipe& recipe) {
  Ranges ranges;
  for (const auto& [name, tensor] : recipe.tensors) {
    if (tensor.range && tensor.rounds_itself())
      ranges[name] = {tensor.range->min, tensor.range->max};
  }
  return ranges;
}

void RequireTensors(const Graph& graph, Ranges ranges) {
  for (int id = 0; id < graph.size(); ++id) {
    for (int index = 0; index < graph.nodes[id].num_outputs; ++index)
      ranges.erase(graph.TensorName({id, index}));
  }
  if (ranges.empty()) return;
  Fail(
      "a range is given for '{}', but the model has no such tensor. --save-ranges lists those that "
      "it rounds",
      ranges.begin()->first);
}

void RequireEnough(const QuantizeOptions& options, bool has_data) {
  if (options.method != CalibrationMethod::kNone && !has_data && !options.statistics &&
      options.ranges.empty()) {
    Fail("there is no calibration data. Give some, or use the method 'none'");
  }
  if (!options.goal) return;
  if (!has_data) Fail("repairing towards a goal needs samples. Give calibration data");
  if (!options.goal->min_sqnr_db && !options.goal->drop)
    Fail("the goal is empty. Give an SQNR or a measure of the drop");
}

Statistics Gather(const Model& model, const Graph& graph, DataSource* data,
                  const QuantizeOptions& options, int threads, CheckSamples& samples) {
  if (options.statistics) options.statistics->RequireOf(model);
  Statistics statistics;
  if (data != nullptr) {
    // Only what is of one kind can be merged.
    StatisticsCollector collector(graph, threads,
                                  options.statistics ? CalibrationMethod::kAuto : options.method);
    FittedBatches batches(*data, model);
    ForEachBatch(batches, options.on_progress, [&](const Batch& batch) {
      if (samples.Offer(batch)) collector.Add(batch);
    });
    statistics = std::move(collector).TakeStatistics();
  }
  if (options.statistics) statistics.Merge(options.statistics->statistics());
  return statistics;
}

/// Nothing if the calibration data is ample.
std::optional<std::string> NarrowDataWarning(const Builder& builder) {
  if (!builder.ranges().calibrates() || !builder.ranges().is_narrow()) return std::nullopt;
  const int64_t samples = builder.statistics().samples;
  const std::string cause =
      samples < kEnoughSamples
          ? Format("{} calibration sample{} too few", samples, samples == 1 ? " is" : "s are")
          : Format("the {} calibration samples are too alike", samples);
  return cause + " to show what the model will meet. Give some tens that differ as real inputs do";
}

double WorstSqnr(const Comparison& check) {
  double worst = HUGE_VAL;
  for (const OutputError& output : check.outputs) worst = std::min(worst, output.sqnr_db);
  return worst;
}

/// Whether each output is at least as close to float, and the worst clearly closer.
bool IsClearlyCloser(const Comparison& check, const Comparison& other) {
  constexpr double kLeastGainDb = 1;
  return WorstSqnr(check) > WorstSqnr(other) + kLeastGainDb &&
         std::equal(check.outputs.begin(), check.outputs.end(), other.outputs.begin(),
                    other.outputs.end(), [](const OutputError& a, const OutputError& b) {
                      return a.sqnr_db >= b.sqnr_db - kLeastGainDb;
                    });
}

/// Whether plain extremes might do better than `auto` did, and the samples could show it.
bool IsWorthTryingNaive(const Builder& builder, const CheckSamples& samples,
                        const Comparison& check) {
  constexpr double kGoodEnoughDb = 30;
  return samples.are_held_out() && 2 * check.samples >= kEnoughSamples &&
         !builder.ranges().is_narrow() && WorstSqnr(check) < kGoodEnoughDb;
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
  RequireEnough(options, calibration != nullptr);
  RequireOutputs(model.graph(), options.kinds);
  const int threads = ResolveThreadCount(options.threads);
  const ThreadScope scope(threads);
  Graph graph = SimplifiedFloatGraph(model);
  const Exclusions is_excluded(options, model.graph(), graph);
  if (TraitsOf(options.target).has_functions) graph = MergeFunctions(graph, is_excluded);
  RequireTensors(graph, options.ranges);

  const bool is_auto = options.method == CalibrationMethod::kAuto;
  CheckSamples samples(is_auto || options.goal);
  Statistics statistics = Gather(model, graph, calibration, options, threads, samples);
  const auto stays_apart = [&](int id) {
    const Node& node = graph.nodes[id];
    return is_excluded(node) ||
           (IsAdd(node) && options.ranges.count(graph.TensorName({id, 0})) > 0);
  };
  // The other targets round a layer's result, so a file of ranges may have one for it.
  if (TraitsOf(options.target).has_row_ranges) {
    graph = FoldBiasAdds(graph, stays_apart, [&](Edge sum, Edge result) {
      const std::string from = graph.TensorName(sum), to = graph.TensorName(result);
      if (auto entry = statistics.tensors.extract(from))
        statistics.tensors.insert_or_assign(to, std::move(entry.mapped()));
      if (auto entry = statistics.channels.extract(from))
        statistics.channels.insert_or_assign(to, std::move(entry.mapped()));
    });
  }
  DeclareInputs(graph, statistics.inputs);
  const auto check = [&](const Model& quantized) {
    return JudgeTally(MeasureOutputs(model, quantized, *OpenData(samples.batches()),
                                     {threads, nullptr, false, options.kinds}));
  };

  const Builder builder(graph, statistics, options, is_excluded);
  builder.Warnings(builder.Decide({}).nodes);  // Throws before any work is spent.
  std::optional<Repairer> repairer;
  if (calibration != nullptr && (is_auto || options.goal))
    repairer.emplace(builder, samples.calibrated(), threads);
  const Repairs repairs = repairer && is_auto ? repairer->Cheap() : Repairs();
  if (!options.goal) repairer.reset();
  Decisions decisions = builder.Decide(repairs);
  QuantizeResult result{builder.Build(decisions, model.metadata()), {}, {}};
  if (options.goal) {
    const Trial best = PursueGoal(*options.goal, builder, repairs, result.model, *repairer, check);
    decisions = builder.Decide(best.repairs);
    result.model = best.model;
    result.goal = best.outcome;
  }

  if (calibration != nullptr) result.check = check(result.model);
  if (is_auto && !options.goal && result.check &&
      IsWorthTryingNaive(builder, samples, *result.check)) {
    QuantizeOptions naive_options = options;
    naive_options.method = CalibrationMethod::kNaive;
    const Builder naive(graph, statistics, naive_options, is_excluded);
    const Decisions plain = naive.Decide({});
    const Model rival = naive.Build(plain, model.metadata());
    if (const Comparison its = check(rival); IsClearlyCloser(its, *result.check)) {
      decisions = plain;
      result.model = rival;
      result.check = its;
    }
  }

  const Graph& quantized = result.model.graph();
  result.warnings = builder.Warnings(decisions.nodes);
  if (const std::optional<std::string> warning = NarrowDataWarning(builder)) {
    result.warnings.push_back(*warning);
    if (result.check && result.check->verdict == Verdict::kSound)
      DoubtSamples(*result.check, kAlikeSamples);
  }
  if (std::none_of(quantized.nodes.begin(), quantized.nodes.end(), ComputesInIntegers)) {
    result.warnings.emplace_back("no node was quantized: each is excluded, or has no int8 form");
  }
  result.left_in_float = LeftInFloat(graph, decisions.nodes, quantized);
  result.ranges = RangesOf(decisions.recipe);
  result.check_samples = samples.batches();
  result.check_is_held_out = samples.are_held_out();
  if (result.check && !result.check->damage.empty())
    result.check->nodes_at_fault =
        FindNodesAtFault(model, result.model, samples.batches(), threads);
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

OutputKind ParseOutputKind(const std::string& name) {
  return Choose<OutputKind>("kind of output", name,
                            {{"values", OutputKind::kValues},
                             {"classes", OutputKind::kClasses},
                             {"embedding", OutputKind::kEmbedding},
                             {"tokens", OutputKind::kTokens}});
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
