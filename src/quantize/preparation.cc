#include "quantize/preparation.h"

#include "core/threads.h"
#include "data/batches.h"
#include "graph/inference/inference.h"
#include "graph_pass/passes.h"
#include "graph_pass/simplify/fold_bias.h"
#include "quantize/recipe/target.h"
#include "quantize/statistics/float_graph.h"
#include "quantize/statistics/statistics.h"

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

void RequireTensors(const Graph& graph, Ranges ranges) {
  for (int id = 0; id < graph.size(); ++id) {
    for (int index = 0; index < graph.nodes[id].num_outputs; ++index)
      ranges.erase(graph.TensorName({id, index}));
  }
  if (ranges.empty()) return;
  Fail(ErrorKind::kInvalidOption,
       "a range is given for '{}', but the model has no such tensor. {} lists those that it rounds",
       ranges.begin()->first, OptionName("SaveRanges()"));
}

Statistics GatherFor(const Model& model, const Graph& graph, DataSource* data,
                     const QuantizeOptions& options, CheckSamples& samples) {
  if (options.statistics) options.statistics->RequireOf(model);
  Statistics statistics;
  if (data != nullptr) {
    // Only what is of one kind can be merged.
    StatisticsCollector collector(graph, ResolveThreadCount(options.threads),
                                  options.statistics ? Techniques() : Techniques(options));
    FittedBatches batches(*data, model);
    ForEachBatch(batches, options.on_progress, [&](const Batch& batch) {
      if (samples.Offer(batch)) collector.Add(batch);
    });
    statistics = std::move(collector).TakeStatistics();
  }
  if (options.statistics) statistics.Merge(options.statistics->statistics());
  // A check hands its data on, and statistics fit a model with or without it.
  for (int id = 0; id < graph.size(); ++id) {
    if (!IsRankCheck(graph.nodes[id])) continue;
    const auto copy_in = [&](auto& entries) {
      const auto seen = entries.find(graph.TensorName(graph.nodes[id].inputs[0]));
      if (seen != entries.end()) entries.insert_or_assign(graph.TensorName({id, 0}), seen->second);
    };
    copy_in(statistics.tensors);
    copy_in(statistics.channels);
  }
  return statistics;
}

template <class Value>
void RenameEntry(std::map<std::string, Value>& map, const std::string& from,
                 const std::string& to) {
  if (auto entry = map.extract(from)) map.insert_or_assign(to, std::move(entry.mapped()));
}

/// A layer takes over the statistics of the sum that it now gives.
Graph WithFoldedBiases(const Graph& graph, const QuantizeOptions& options,
                       const Exclusions& is_excluded, Statistics& statistics) {
  const auto stays_apart = [&](int id) {
    const Node& node = graph.nodes[id];
    return is_excluded(node) ||
           (IsAdd(node) && options.ranges.count(graph.TensorName({id, 0})) > 0);
  };
  return FoldBiasAdds(graph, stays_apart, [&](Edge sum, Edge result) {
    RenameEntry(statistics.tensors, graph.TensorName(sum), graph.TensorName(result));
    RenameEntry(statistics.channels, graph.TensorName(sum), graph.TensorName(result));
  });
}

void RequireWeightBits(const QuantizeOptions& options) {
  const std::string option = OptionName("QuantizeOptions::weight_bits");
  if (options.weight_bits != 4 && options.weight_bits != 8) {
    Fail(ErrorKind::kInvalidOption, "{} is {}, but must be 4 or 8", option, options.weight_bits);
  }
  if (options.weight_bits == 4 && !TraitsOf(options.target).has_row_ranges) {
    Fail(ErrorKind::kInvalidOption,
         "stock MXNet has no operators for 4-bit weights. Leave out {}, or choose the target "
         "'requant' or 'onnx'",
         option);
  }
}

}  // namespace

Preparation::Preparation(const Model& model, DataSource* data, const QuantizeOptions& options)
    : blank{Model(SimplifiedFloatGraph(model)), options.target},
      exclusions(options, model, blank.model.graph()),
      samples(Techniques(options).repair || options.goal) {
  RequireWeightBits(options);
  const TargetTraits& target = TraitsOf(options.target);
  Graph graph = blank.model.graph();
  if (target.has_functions) graph = MergeFunctions(graph, exclusions);
  RequireTensors(graph, options.ranges);
  Statistics statistics = GatherFor(model, graph, data, options, samples);
  // The other targets round a layer's result, so a file of ranges may have one for it.
  if (target.folds_bias_adds) graph = WithFoldedBiases(graph, options, exclusions, statistics);
  DeclareInputs(graph, statistics.inputs);
  Metadata metadata = model.metadata();
  metadata.equalized_nodes.clear();
  blank.model = Model(std::move(graph), std::move(metadata));
  blank.statistics = std::make_shared<const Statistics>(std::move(statistics));
  blank.ranges = options.ranges;
}

}  // namespace requant
