#include "quantize/build.h"

#include <algorithm>

#include "graph/node_error.h"
#include "graph_pass/masks.h"
#include "graph_pass/passes.h"
#include "graph_pass/recurrent.h"
#include "operator/elementwise/elementwise.h"
#include "operator/matrix/products.h"
#include "quantize/ranges/choose_range.h"
#include "quantize/recipe/choose_recipe.h"
#include "quantize/recipe/slow_parts.h"
#include "quantize/weights/round_weights.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op_attrs.h"

namespace requant {
namespace {

std::map<std::string, LayerData> DataOfLayers(const Graph& graph, const Recipe& recipe,
                                              const Statistics& statistics,
                                              const Rescaled& rescaled) {
  std::map<std::string, LayerData> layers;
  for (const Node& node : graph.nodes) {
    if (AttrOf<FWeights>(node) == nullptr) continue;
    LayerData& layer = layers[node.name];
    const TensorRecipe data = recipe.Of(graph.TensorName(node.inputs[0]));
    if (data.range && recipe.row_nodes.count(node.name) == 0) {
      layer.scale = StepOf(EncodingOf(*data.range, data.dtype));
    }
    const auto moments = statistics.layers.find(node.name);
    if (moments != statistics.layers.end() && moments->second.count() > 0)
      layer.moments = &moments->second;
    if (const auto found = rescaled.layers.find(node.name); found != rescaled.layers.end()) {
      layer.scaling = found->second;
    }
  }
  return layers;
}

}  // namespace

Builder::Builder(const Graph& graph, const Statistics& statistics, const QuantizeOptions& options,
                 const Exclusions& exclusions)
    : graph_(graph),
      statistics_(statistics),
      options_(options),
      exclusions_(exclusions),
      target_(TraitsOf(options.target)),
      float_layers_(graph),
      ranges_(graph, statistics, options),
      has_attention_(
          std::any_of(graph.nodes.begin(), graph.nodes.end(),
                      [](const Node& node) { return KindOf(node) == OpKind::kMatrixProduct; })),
      zero_reach_(TraceZeros()),
      candidates_(
          FindCandidates(graph, target_, [&](const Node& node) { return Objection(node); })) {
  for (const Node& node : graph.nodes) {
    const auto moments = statistics.layers.find(node.name);
    const std::optional<FloatLayerView> layer = float_layers_.ViewOf(node);
    if (layer && moments != statistics.layers.end()) {
      const WeightMatrix& matrix = layer->matrix();
      AtNode(node, [&] {
        moments->second.RequireFit(matrix.groups(),
                                   matrix.is_transposed() ? matrix.group_inputs() : matrix.cols());
      });
    }
  }
  if (options.mode == QuantizeMode::kSmart && target_.has_known_costs && ranges_.calibrates()) {
    DropSlowParts();
  }
}

std::map<std::string, ZeroReach> Builder::TraceZeros() const {
  if (!ranges_.calibrates()) return {};
  const std::vector<ZeroReach> reaches =
      FindReachOfZeros(graph_, statistics_,
                       [&](const std::string& name) { return ranges_.Given(name).has_value(); });
  std::map<std::string, ZeroReach> by_name;
  for (int id = 0; id < graph_.size(); ++id) {
    if (reaches[id] != ZeroReach::kNone) by_name[graph_.nodes[id].name] = reaches[id];
  }
  return by_name;
}

void Builder::DropSlowParts() {
  const NodeChoice nodes = ChooseNodesFor({});
  const std::vector<int> slow = FindSlowParts(graph_, nodes, statistics_);
  size_t quantized = 0;
  for (int id = 0; id < graph_.size(); ++id) quantized += nodes.is_quantized(id) ? 1 : 0;
  for (const int id : slow) {
    // With nothing else to quantize, int8 is still what was asked for.
    if (slow.size() < quantized) {
      candidates_.twins[id].reset();
      candidates_.reasons[id] = "converting its data would cost more than int8 saves";
    } else if (AttrOf<FWeights>(graph_.nodes[id]) != nullptr) {
      slow_layers_.push_back(graph_.nodes[id].name);
    }
  }
}

std::optional<std::string> Builder::Objection(const Node& node) const {
  if (exclusions_(node)) return "excluded";
  if (ranges_.calibrates() && statistics_.nodes_that_ran.count(node.name) == 0) {
    return "it never ran on calibration data";
  }
  const auto reach = zero_reach_.find(node.name);
  const bool takes_rows =
      target_.has_row_ranges && AttrOf<FByRowsOp>(node) != nullptr &&
      (AttrOf<FWeights>(node) != nullptr ||
       (KindOf(node) == OpKind::kMatrixProduct && options_.mode == QuantizeMode::kSmart));
  if (reach != zero_reach_.end() && reach->second == ZeroReach::kDirect && !takes_rows) {
    return "its data was always zero in calibration, or comes from such data, and so has no range";
  }
  // Statistics of version 1 may have seen a leaky ReLU of slope 0 only inside a longer function.
  for (const Edge input : node.inputs) {
    const Node& writer = graph_.producer(input);
    if (ranges_.calibrates() && UnaryOf(writer) &&
        statistics_.tensors.count(graph_.TensorName(input)) == 0) {
      return "the statistics lack its input. Gather them again";
    }
  }
  return std::nullopt;
}

bool Builder::OneRangeLosesTooMuch(const Node& layer) const {
  // Normally distributed data keeps 40 dB.
  constexpr double kLeastSqnrDb = 36;
  const auto [entry, is_new] = loses_too_much_.try_emplace(layer.name);
  if (!is_new) return entry->second;
  const std::optional<FloatLayerView> view = float_layers_.ViewOf(layer);
  const std::string data = graph_.TensorName(layer.inputs[0]);
  if (!view || statistics_.tensors.count(data) == 0) return false;
  const double error = MeanSquaredError(EntryOf(statistics_.tensors, data), ranges_.Chosen(data));
  const std::vector<float> weights = view->InputWeights();
  const std::vector<InputMoments::Column> columns =
      EntryOf(statistics_.layers, layer.name).Columns();
  double signal = 0;
  double noise = 0;
  for (size_t input = 0; input < columns.size(); ++input) {
    const double gain = double{weights[input]} * weights[input];
    signal += gain * (columns[input].variance + columns[input].mean * columns[input].mean);
    noise += gain * error;
  }
  return entry->second = signal < noise * std::pow(10, kLeastSqnrDb / 10);
}

NodeChoice Builder::ChooseNodesFor(const Repairs& repairs) const {
  const CalibrationMethod method = options_.method;
  const auto wants_rows = [&](const Node& layer, bool from_image) {
    if (repairs.by_rows.count(layer.name) > 0) return true;
    if (ranges_.Given(graph_.TensorName(layer.inputs[0]))) return false;
    if (!ranges_.calibrates() || zero_reach_.count(layer.name) > 0) return true;
    // Around attention all is float anyway, and a few tokens set the extremes for all the others.
    return method == CalibrationMethod::kAuto && !from_image &&
           (has_attention_ || OneRangeLosesTooMuch(layer));
  };
  return ChooseNodes(graph_, candidates_, {options_.mode, target_, repairs.in_float, wants_rows});
}

Recipe Builder::RecipeFor(
    const NodeChoice& nodes,
    const std::function<std::optional<Range>(const std::string&)>& range_of) const {
  Recipe recipe = ChooseRecipe(graph_, nodes, target_);
  ChooseRanges(graph_, nodes.twins, target_, range_of, options_.ranges, recipe);
  return recipe;
}

Decisions Builder::Decide(const Repairs& repairs) const {
  Decisions decisions{ChooseNodesFor(repairs), {}};
  decisions.recipe =
      RecipeFor(decisions.nodes, [&](const std::string& tensor) -> std::optional<Range> {
        const auto narrowed = repairs.narrowed.find(tensor);
        if (narrowed != repairs.narrowed.end()) return narrowed->second;
        return ranges_.Given(tensor) ? ranges_.Given(tensor) : ranges_.Roomy(tensor);
      });
  return decisions;
}

std::vector<std::string> Builder::Warnings(const NodeChoice& nodes) const {
  if (!ranges_.calibrates()) return {};
  std::vector<std::string> warnings = CheckStatistics(graph_, nodes.twins, statistics_);
  if (!slow_layers_.empty()) {
    warnings.push_back(
        Format("int8 may be slower than float in {}, which does little work for each value that it "
               "converts. If speed is the aim, keep the float model",
               QuoteList(slow_layers_)));
  }
  return warnings;
}

Rescaled Builder::Rescale(Decisions& decisions) const {
  if (options_.method != CalibrationMethod::kAuto) return {graph_, {}};
  // Channels are lifted to fill the ranges as they were before any was narrowed.
  const Recipe roomy =
      RecipeFor(decisions.nodes, [&](const std::string& tensor) { return ranges_.Roomy(tensor); });
  Rescaled rescaled = LiftChannels(graph_, roomy, statistics_, ranges_.effective_samples());
  LiftInputs(rescaled, decisions.recipe, statistics_, ranges_.effective_samples());
  SmoothRows(rescaled, decisions.recipe, statistics_);
  return rescaled;
}

Model Builder::Build(Decisions decisions, Metadata metadata) const {
  const Rescaled rescaled = Rescale(decisions);
  metadata.target = options_.target;
  metadata.equalized_nodes = rescaled.lifted_nodes;
  const Recipe& recipe = decisions.recipe;
  const Graph rewritten = SetCalibrationTable(QuantizeGraph(rescaled.graph, recipe), recipe);
  Graph rounded = FoldConstants(
      RoundWeights(rewritten, DataOfLayers(graph_, recipe, statistics_, rescaled), target_));
  // A recurrence rounds its state by rows.
  if (!target_.has_row_ranges) return {std::move(rounded), std::move(metadata)};
  const auto size_of = [&](const std::string& tensor) {
    const auto seen = statistics_.tensors.find(tensor);
    const bool counts =
        options_.method == CalibrationMethod::kAuto && seen != statistics_.tensors.end();
    return counts ? seen->second.extremes().magnitude() : 0;
  };
  return {QuantizeRecurrent(
              WithPaddedSums(rounded), [&](const Node& node) { return !exclusions_(node); },
              /*pair_bounded=*/true, size_of),
          std::move(metadata)};
}

}  // namespace requant
