#include "calibration/build.h"

#include <algorithm>

#include "calibration/choose_range.h"
#include "calibration/choose_recipe.h"
#include "calibration/round_weights.h"
#include "graph/node_error.h"
#include "graph_pass/passes.h"
#include "graph_pass/recurrent.h"
#include "operator/tensor/products.h"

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
      has_attention_(std::any_of(graph.nodes.begin(), graph.nodes.end(), [](const Node& node) {
        return AttrOf<FProducts>(node) != nullptr;
      })) {
  for (const Node& node : graph.nodes) {
    const auto moments = statistics.layers.find(node.name);
    const std::optional<FloatLayerView> layer = FloatLayerView::Of(graph, node);
    if (layer && moments != statistics.layers.end()) {
      AtNode(node,
             [&] { moments->second.RequireFit(layer->matrix().groups(), layer->matrix().cols()); });
    }
  }
}

bool Builder::Calibrates() const {
  return options_.method != CalibrationMethod::kNone && statistics_.samples > 0;
}

std::optional<std::string> Builder::Objection(const Node& node, const Repairs& repairs) const {
  if (exclusions_(node)) return "excluded";
  if (repairs.in_float.count(node.name) > 0) return "rounding its data did too much damage";
  if (Calibrates() && statistics_.nodes_that_ran.count(node.name) == 0) {
    return "it never ran on calibration data";
  }
  return std::nullopt;
}

std::optional<Range> Builder::RangeOf(const std::string& tensor) const {
  if (const auto given = options_.ranges.find(tensor); given != options_.ranges.end()) {
    return Range{given->second.first, given->second.second};
  }
  if (!Calibrates()) return std::nullopt;
  const auto [entry, is_new] = ranges_.try_emplace(tensor);
  if (!is_new) return entry->second;
  const Histogram& seen = statistics_.tensors.at(tensor);
  entry->second = ChooseRange(seen, options_.method);
  // Without zero points, a range wastes too many of its steps already.
  if (options_.method == CalibrationMethod::kAuto && target_.has_zero_points &&
      statistics_.inputs.count(tensor) == 0) {
    entry->second = WithRoomForUnseen(seen, entry->second, statistics_.samples);
  }
  return entry->second;
}

bool Builder::OneRangeLosesTooMuch(const Node& layer) const {
  // Normally distributed data keeps 40 dB.
  constexpr double kLeastSqnrDb = 36;
  const auto [entry, is_new] = loses_too_much_.try_emplace(layer.name);
  const std::optional<FloatLayerView> view = FloatLayerView::Of(graph_, layer);
  const std::string data = graph_.TensorName(layer.inputs[0]);
  if (!is_new || !view || statistics_.tensors.count(data) == 0) return entry->second;
  const double error = MeanSquaredError(statistics_.tensors.at(data), *RangeOf(data));
  const std::vector<float> weights = view->InputWeights();
  const std::vector<InputMoments::Column> columns = statistics_.layers.at(layer.name).Columns();
  double signal = 0;
  double noise = 0;
  for (size_t input = 0; input < columns.size(); ++input) {
    const double gain = double{weights[input]} * weights[input];
    signal += gain * (columns[input].variance + columns[input].mean * columns[input].mean);
    noise += gain * error;
  }
  return entry->second = signal < noise * std::pow(10, kLeastSqnrDb / 10);
}

Decisions Builder::Decide(const Repairs& repairs) const {
  const CalibrationMethod method = options_.method;
  const auto wants_rows = [&](const Node& layer, bool from_image) {
    if (repairs.by_rows.count(layer.name) > 0) return true;
    if (options_.ranges.count(graph_.TensorName(layer.inputs[0])) > 0) return false;
    if (!Calibrates()) return true;
    // Around attention all is float anyway, and a few tokens set the extremes for all the others.
    return method == CalibrationMethod::kAuto && !from_image &&
           (has_attention_ || OneRangeLosesTooMuch(layer));
  };
  Decisions decisions;
  decisions.nodes =
      ChooseNodes(graph_, {options_.mode, target_,
                           [&](const Node& node) { return Objection(node, repairs); }, wants_rows});
  decisions.recipe = ChooseRecipe(graph_, decisions.nodes, target_);
  if (Calibrates())
    decisions.warnings = CheckStatistics(graph_, decisions.nodes.twins, statistics_);
  ChooseRanges(
      graph_, decisions.nodes.twins, target_,
      [&](const std::string& tensor) { return RangeOf(tensor); }, options_.ranges,
      decisions.recipe);
  return decisions;
}

Rescaled Builder::Rescale(Recipe& recipe) const {
  if (options_.method != CalibrationMethod::kAuto) return {graph_, {}};
  Rescaled rescaled = LiftChannels(graph_, recipe, statistics_);
  LiftInputs(rescaled, recipe, statistics_);
  SmoothRows(rescaled, recipe, statistics_);
  return rescaled;
}

Graph Builder::Build(Recipe recipe) const {
  const Rescaled rescaled = Rescale(recipe);
  const Graph rewritten = SetCalibrationTable(QuantizeGraph(rescaled.graph, recipe), recipe);
  Graph rounded = FoldConstants(
      RoundWeights(rewritten, DataOfLayers(graph_, recipe, statistics_, rescaled), target_));
  // A recurrence rounds its state by rows.
  if (!target_.has_row_ranges) return rounded;
  return QuantizeRecurrent(
      rounded, [&](const Node& node) { return !exclusions_(node); }, /*pair_bounded=*/true);
}

}  // namespace requant
