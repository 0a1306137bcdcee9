// The passes that carry a recipe out. They decide nothing.

#include "quantize/attempt.h"

#include "graph/node_error.h"
#include "graph/recurrent_layers.h"
#include "graph_pass/analysis/layer_view.h"
#include "graph_pass/passes.h"
#include "graph_pass/quantize/recurrent.h"
#include "operator/quantization/grouped.h"
#include "quantize/steps.h"
#include "quantize/weights/group_weights.h"
#include "quantize/weights/round_weights.h"
#include "quantize/weights/tied_tables.h"

namespace requant {
namespace {

/// Null if the bits and the group of a quantized node are possible.
const char* WhyNotInGroups(const Recipe& recipe, const Node& node) {
  const NodeRecipe& entry = recipe.nodes.at(node.name);
  if (entry.weight_group == 0) return entry.weight_bits == 8 ? nullptr : "only groups take 4 bits";
  if (entry.weight_bits != 4 && entry.weight_bits != 8) return "the bits must be 4 or 8";
  if (!kernel::IsGroupSize(entry.weight_group)) return "a group is 16, 32, 64, 128 or 256 weights";
  if (!HasGroupedForm(node)) return "only dense layers and embeddings have groups";
  if (entry.scheme != Scheme::kPerRow) return "only the scheme per-row has groups";
  const Tensor& weight = recipe.model.graph().producer(node.inputs[1]).value;
  const bool is_matrix = weight.has_data() && weight.shape().rank() == 2 && weight.size() > 0;
  return is_matrix ? nullptr : "its weight is no constant matrix";
}

/// Users may have edited it.
void RequireValid(const Recipe& recipe) {
  std::map<std::string, NodeRecipe> unknown = recipe.nodes;
  for (const Node& node : recipe.model.graph().nodes) {
    if (node.op != nullptr) unknown.erase(node.name);
    const Scheme scheme = recipe.SchemeOf(node.name);
    if (scheme == Scheme::kFloat || node.op == nullptr) continue;
    const auto refuse = [&](const std::string& cause) {
      Fail(ErrorKind::kInvalidOption, "node '{}' ({}) cannot be {}: {}. Give it another scheme",
           node.name, node.op->name, ToString(scheme), cause);
    };
    const Graph& graph = recipe.model.graph();
    const TargetTraits& target = TraitsOf(recipe.target);
    const bool has_kind = scheme == Scheme::kInt16 ? target.has_int16 : target.has_row_kernel(node);
    if (scheme == Scheme::kPerTensor ? !target.has_kernel(node) : !has_kind) {
      refuse("the target has no kernel for that");
    }
    if (const char* cause = WhyNotInGroups(recipe, node)) {
      Fail(ErrorKind::kInvalidOption,
           "node '{}' ({}) cannot have its weight_bits and weight_group: {}. Give it 8 and 0",
           node.name, node.op->name, cause);
    }
    if (AttrOf<FRecurrentWeights>(node) != nullptr) {
      if (scheme == Scheme::kPerTensor || scheme == Scheme::kInt16)
        refuse("a recurrent layer takes ranges by row");
      if (scheme == Scheme::kPerRowState && node.Is("RNN")) refuse("it is a stack of layers");
      if (!HasConstantMatrices(graph, node)) refuse("its weights are no parameters");
    } else if (scheme == Scheme::kPerRowState) {
      refuse("it is no recurrent layer");
    } else if (HasUnknownWeights(graph, node)) {
      refuse("its weights are no parameters");
    } else if (AttrOf<FWeights>(node) != nullptr) {
      const WeightMatrix matrix(graph.producer(node.inputs[1]).value.shape(), WeightInfoOf(node));
      const auto fits = [&](const std::vector<float>& values) {
        return values.empty() ||
               static_cast<int64_t>(values.size()) == matrix.groups() * matrix.group_inputs();
      };
      const ChannelScaling& scaling = recipe.nodes.at(node.name).data_scaling;
      if (!fits(scaling.gains) || !fits(scaling.centres))
        refuse("its data_scaling has another length than its input");
    }
  }
  if (unknown.empty()) return;
  Fail(ErrorKind::kInvalidOption,
       "the recipe has a scheme for '{}', but its model has no such node. {} lists them",
       unknown.begin()->first, OptionName("ListNodes()"));
}

Model CarryOut(const Recipe& recipe, RoundedWeightsCache& cache) {
  RequireValid(recipe);
  Graph graph = ApplySchemes(recipe);
  graph = RoundWeights(graph, recipe, cache);
  Metadata metadata = recipe.model.metadata();
  graph = ShareTiedTables(graph, recipe, metadata.equalized_nodes);
  graph = GroupWeights(graph, recipe, cache, metadata.equalized_nodes);
  graph = FoldConstants(graph);
  graph = QuantizeRecurrent(graph, recipe.nodes, /*pair_bounded=*/true);
  metadata.target = recipe.target;
  return {std::move(graph), std::move(metadata)};
}

}  // namespace

Model QuantizeGraph(const Recipe& recipe) {
  RoundedWeightsCache cache;
  return CarryOut(recipe, cache);
}

Model SetCalibrationTable(const Model& quantized, const Ranges& table) {
  const Graph& graph = quantized.graph();
  if (!table.empty() && !quantized.metadata().target &&
      std::none_of(graph.nodes.begin(), graph.nodes.end(), ComputesInIntegers)) {
    Fail(ErrorKind::kInvalidOption,
         "the model has no quantized node to take a range. Run the quantize pass first");
  }
  const TargetTraits& target = TraitsOf(quantized.metadata().target.value_or(Target::kRequant));
  return {SetCalibrationTable(graph, table, target.has_zero_points), quantized.metadata()};
}

Recipe FinishRecipe(const Job& job, const Recipe& draft, Ranges* ranges) {
  Recipe settled = Settle(job, draft);
  // Later steps rename some tensors.
  for (const auto& [name, range] : settled.ranges) {
    if (ranges != nullptr && settled.Of(name).rounds_itself()) (*ranges)[name] = range;
  }
  if (!job.techniques.gptq) settled.statistics = nullptr;
  return RunSteps(job, std::move(settled), Stage::kEqualize, Stage::kFinish);
}

Attempt::Attempt(const Job& job, Recipe given_draft)
    : options(job.options), draft(std::move(given_draft)), model(draft.model) {
  const Recipe recipe = FinishRecipe(job, draft, &ranges);
  model = SetCalibrationTable(CarryOut(recipe, job.rounded_weights), recipe.ranges);
  nodes = recipe.nodes;
}

}  // namespace requant
