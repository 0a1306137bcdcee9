// Gathers what a report shows.

#include "requant/report.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "check/report/findings.h"
#include "core/threads.h"
#include "data/batches.h"
#include "data/sample_store.h"
#include "format/file/output_file.h"
#include "format/file/text.h"
#include "graph/inference/inference.h"
#include "graph/recurrent_layers.h"
#include "graph_pass/passes.h"
#include "requant/plugin/format.h"
#include "requant/session.h"

namespace requant {
namespace {

/// The least time of each step in a few runs.
std::vector<StepProfile> LeastTimes(const Model& model, const Feed& feed, int threads) {
  constexpr int kRuns = 4;
  const Session session(model, {threads});
  std::vector<StepProfile> least = session.Profile(feed);
  for (int run = 1; run < kRuns; ++run) {
    const std::vector<StepProfile> steps = session.Profile(feed);
    for (size_t index = 0; index < std::min(steps.size(), least.size()); ++index) {
      least[index].milliseconds = std::min(least[index].milliseconds, steps[index].milliseconds);
    }
  }
  return least;
}

/// The layers in their order, and then the other operators.
std::vector<StepTime> TimeSteps(const Model& reference, const Model& model, const Feed& feed,
                                int threads) {
  std::vector<StepTime> times;
  std::map<std::pair<bool, std::string>, size_t> places;
  const auto entry = [&](const StepProfile& step) -> StepTime& {
    const Op* op = Op::Find(step.op);
    const bool is_layer = op != nullptr && op->attr<FWeights>() != nullptr;
    const std::string& name = is_layer ? step.name : step.op;
    const auto [place, is_new] = places.try_emplace({is_layer, name}, times.size());
    if (is_new) times.push_back({name, is_layer, is_layer ? step.kernel : ""});
    return times[place->second];
  };
  for (const StepProfile& step : LeastTimes(model, feed, threads)) {
    entry(step).milliseconds += step.milliseconds;
  }
  for (const StepProfile& step : LeastTimes(reference, feed, threads)) {
    entry(step).reference_milliseconds += step.milliseconds;
  }
  std::stable_partition(times.begin(), times.end(),
                        [](const StepTime& time) { return time.is_layer; });
  return times;
}

std::string ReasonFromGraph(const Node& node) {
  const auto* quantized_op = AttrOf<FQuantizedOp>(node);
  if (quantized_op == nullptr) return "its operator has no int8 form";
  if (!(*quantized_op)(node)) return "it has no int8 form with these attributes";
  const auto* need = AttrOf<FQuantizable>(node);
  return need != nullptr && *need == QuantizeType::kMust
             ? "the file does not say why; it has an int8 form"
             : "its int8 form pays only between int8 neighbours";
}

/// Adds the nodes that compute floats from data, and for which no reason was given.
std::vector<FloatNode> FloatNodes(const Graph& graph, std::vector<FloatNode> nodes) {
  std::set<std::string> explained;
  for (const FloatNode& node : nodes) explained.insert(node.name);
  const EdgeMap<DType> types = InferTypes(graph);
  std::vector<bool> reads_data(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    reads_data[id] = node.is_input();
    for (int input = 0; input < static_cast<int>(node.inputs.size()); ++input) {
      if (reads_data[node.inputs[input].node] && !ReadsOnlyShape(node, input)) {
        reads_data[id] = true;
      }
    }
    if (node.op != nullptr && reads_data[id] && types[{id, 0}] == DType::kFloat32 &&
        !ComputesInIntegers(node) && !node.Is("_contrib_dequantize") &&
        explained.count(node.name) == 0) {
      nodes.push_back({node.name, node.op->name, ReasonFromGraph(node)});
    }
  }
  return nodes;
}

void WritePage(const Model& reference, const Model& model, const Comparison& comparison,
               const SampleStore& samples, const std::string& path, const ReportOptions& options) {
  Findings findings;
  findings.title = options.title;
  findings.comparison = comparison;
  findings.reference = Inspect(reference);
  findings.model = Inspect(model);
  findings.threads = ResolveThreadCount(options.threads);
  findings.layer_samples = samples.samples();
  findings.layers = MeasureLayers(reference.graph(), model.graph(), samples.batches(),
                                  {options.threads, options.on_progress});
  findings.times = TimeSteps(reference, model, samples.batches().front().feed, options.threads);
  findings.float_nodes = FloatNodes(Simplify(model.graph()), options.left_in_float);

  OutputFile file(path);
  file.Write(ReportPage(findings));
  OutputFile::Commit({&file});
}

}  // namespace

void CheckReportPath(const std::string& path) {
  // So that a slip cannot overwrite a model or data.
  if (!HasEnding(path, ".html") && !HasEnding(path, ".htm")) {
    Fail(ErrorKind::kInvalidOption, "{}: a report is a web page. Give it a name that ends in .html",
         path);
  }
  CheckWritable(path);
}

Comparison WriteReport(const Model& reference, const Model& model, DataSource& data,
                       const std::string& path, const ReportOptions& options) {
  CheckReportPath(path);
  FittedBatches batches(data, reference);
  FirstSamples first(batches);
  Comparison comparison =
      Compare(reference, model, first,
              {options.threads, options.on_progress, /*measure_speed=*/true, options.kinds});
  WritePage(reference, model, comparison, first.kept(), path, options);
  return comparison;
}

std::optional<Comparison> Review(const Model& model, const QuantizeResult& result,
                                 const std::string& report_path, ReportOptions options) {
  std::optional<Comparison> check = result.check;
  if (!check || result.check_samples.empty()) {
    if (!report_path.empty())
      Fail(ErrorKind::kInvalidOption, "a report needs samples. Give calibration data");
    return check;
  }
  // Times in this runtime say nothing of another's kernels.
  if (result.model.metadata().target == Target::kRequant)
    check->speed = CompareSpeed(model, result.model, result.check_samples[0].feed, options.threads);
  if (!report_path.empty()) {
    CheckReportPath(report_path);
    options.left_in_float = result.left_in_float;
    SampleStore first(FirstSamples::kMostSamples);
    for (const Batch& batch : result.check_samples) first.Keep(batch);
    WritePage(model, result.model, *check, first, report_path, options);
  }
  return check;
}

}  // namespace requant
