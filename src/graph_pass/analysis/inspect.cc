#include "requant/inspect.h"

#include <algorithm>

#include "graph/exactness.h"
#include "graph/inference/inference.h"
#include "graph/recurrent_layers.h"
#include "graph_pass/analysis/cached_attention.h"
#include "graph_pass/fuse/fuse_transformers.h"
#include "requant/plugin/op.h"

namespace requant {
namespace {

bool RoundsItsData(const Node& node) {
  return IsQuantizer(node) || (ComputesInIntegers(node) && !IsQuantized(node));
}

/// For each node, whether a quantizer reads its result, however indirectly.
std::vector<bool> FeedsQuantizer(const Graph& graph) {
  std::vector<bool> feeds(graph.size());
  for (int id = graph.size() - 1; id >= 0; --id) {
    if (!feeds[id] && !RoundsItsData(graph.nodes[id])) continue;
    for (const Edge input : graph.nodes[id].inputs) feeds[input.node] = true;
  }
  return feeds;
}

std::vector<std::string> CpuDependentNodes(const Graph& graph) {
  const std::vector<bool> feeds_quantizer = FeedsQuantizer(graph);
  std::vector<std::string> names;
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (feeds_quantizer[id] && DependsOnCpu(node)) names.push_back(node.name);
  }
  return names;
}

}  // namespace

ModelSummary Inspect(const Model& model) {
  const Graph& graph = model.graph();
  const auto shapes = InferShapes(graph);
  std::vector<bool> reads_data(graph.size());
  ModelSummary summary;
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    reads_data[id] = node.is_input();
    for (const Edge input : node.inputs) reads_data[id] = reads_data[id] || reads_data[input.node];
    if (const std::optional<Shape>& shape = shapes[{id, 0}]; node.is_parameter && shape) {
      summary.parameter_count += shape->size();
      summary.parameter_bytes +=
          shape->size() * static_cast<int64_t>(SizeOf(node.dtype.value_or(DType::kFloat32)));
    }
    if (node.op == nullptr) continue;
    ++summary.operators[node.op->name];
    if (HasWeights(node)) {
      (ComputesInIntegers(node) ? summary.int8_layers : summary.float_layers).push_back(node.name);
      const auto bits = node.attrs.find("weight_bits");
      if (bits != node.attrs.end() && bits->second == "4") summary.int4_layers.push_back(node.name);
    }
    if (reads_data[id] && MeasuresRange(node)) {
      summary.batch_dependent_nodes.push_back(node.name);
    }
  }
  summary.cpu_dependent_nodes = CpuDependentNodes(graph);
  if (summary.cpu_dependent_nodes.empty()) return summary;
  // A session computes attention on a cache alike on every CPU.
  const std::vector<bool> cached = FindCachedAttention(graph);
  if (std::count(cached.begin(), cached.end(), true) > 0)
    summary.cpu_dependent_nodes = CpuDependentNodes(FuseTransformers(graph, false));
  return summary;
}

}  // namespace requant
