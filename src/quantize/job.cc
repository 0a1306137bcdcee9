#include "quantize/job.h"

#include "graph/node_error.h"
#include "graph_pass/analysis/layer_view.h"
#include "graph_pass/passes.h"
#include "requant/plugin/op_attrs.h"

namespace requant {
namespace {

std::vector<ZeroReach> TraceZeros(const Graph& graph, const Statistics& statistics,
                                  const TensorRanges& ranges) {
  if (!ranges.calibrates()) return std::vector(graph.size(), ZeroReach::kNone);
  return FindReachOfZeros(graph, statistics,
                          [&](const std::string& name) { return ranges.Given(name).has_value(); });
}

}  // namespace

Job::Job(const Recipe& blank, const QuantizeOptions& given, const Exclusions& exclusions,
         const std::vector<Batch>& calibration_samples)
    : graph(blank.model.graph()),
      readers(graph),
      statistics(*blank.statistics),
      samples(calibration_samples),
      options(given),
      techniques(given),
      is_excluded(exclusions),
      target(TraitsOf(given.target)),
      ranges(graph, statistics, given, techniques),
      zero_reach(TraceZeros(graph, statistics, ranges)) {
  const FloatLayers layers(graph);
  for (const Node& node : graph.nodes) {
    const auto moments = statistics.layers.find(node.name);
    const std::optional<FloatLayerView> layer = layers.ViewOf(node);
    if (!layer || moments == statistics.layers.end()) continue;
    const WeightMatrix& matrix = layer->matrix();
    AtNode(node, [&] {
      moments->second.RequireFit(matrix.groups(),
                                 matrix.is_transposed() ? matrix.group_inputs() : matrix.cols());
    });
  }
}

const Node* Job::QuantizedForm(int id, Scheme scheme) const {
  const auto [entry, is_new] = quantized_forms_.try_emplace({id, scheme});
  const Node& node = graph.nodes[id];
  std::optional<Node>& form = entry->second;
  if (is_new && (scheme != Scheme::kPerRow || target.has_row_kernel(node))) {
    form = AtNode(node, [&] { return QuantizedFormOf(node, scheme); });
  }
  return form ? &*form : nullptr;
}

Schemes::Schemes(const Job& job, const Recipe& recipe) : job_(&job) {
  schemes_.reserve(job.graph.size());
  for (const Node& node : job.graph.nodes) schemes_.push_back(recipe.SchemeOf(node.name));
}

const Node* Schemes::FormOf(int id) const {
  return schemes_[id] == Scheme::kPerTensor ? job_->QuantizedForm(id) : nullptr;
}

std::vector<Edge> Schemes::CodeInputs(int id) const {
  const Node* form = FormOf(id);
  const std::vector<Edge>& all = job_->graph.nodes[id].inputs;
  std::vector<Edge> inputs;
  for (int input = 0; form != nullptr && input < static_cast<int>(all.size()); ++input) {
    if (!StaysFloat(*form, input)) inputs.push_back(all[input]);
  }
  return inputs;
}

bool Schemes::GivesAccumulators(int id) const {
  const Node* form = FormOf(id);
  return form != nullptr && HasFlag<FNeedRequantize>(*form) && !TakesCalibratedRange(*form);
}

}  // namespace requant
