#include "quantize/recipe/choose_rows.h"

#include <algorithm>
#include <cmath>

#include "graph_pass/analysis/layer_view.h"
#include "operator/nn/layer.h"
#include "quantize/ranges/choose_range.h"
#include "quantize/steps.h"
#include "quantize/tuning.h"
#include "requant/plugin/op_attrs.h"

namespace requant {
namespace {

bool OneRangeLosesTooMuch(const Job& job, const FloatLayers& layers, const Node& layer) {
  const std::optional<FloatLayerView> view = layers.ViewOf(layer);
  const std::string data = job.graph.TensorName(layer.inputs[0]);
  if (!view || job.statistics.tensors.count(data) == 0) return false;
  const double error =
      MeanSquaredError(EntryOf(job.statistics.tensors, data), job.ranges.Chosen(data));
  const std::vector<float> weights = view->InputWeights();
  const std::vector<InputMoments::Column> columns =
      EntryOf(job.statistics.layers, layer.name).Columns();
  double signal = 0;
  double noise = 0;
  for (size_t input = 0; input < columns.size(); ++input) {
    const double gain = double{weights[input]} * weights[input];
    signal += gain * (columns[input].variance + columns[input].mean * columns[input].mean);
    noise += gain * error;
  }
  return signal < noise * std::pow(10, tuning::kLeastSqnrOfOneRangeDb / 10);
}

class RowRules {
 public:
  explicit RowRules(const Job& job)
      : job_(job),
        layers_(job.graph),
        has_attention_(
            std::any_of(job.graph.nodes.begin(), job.graph.nodes.end(),
                        [](const Node& node) { return KindOf(node) == OpKind::kMatrixProduct; })) {}

  /// Why a node takes ranges by row, or null. `reads_image` tells that its data are codes from a
  /// convolution, which would have to go to float first.
  const char* ReasonFor(int id, bool reads_image) const {
    const Node& node = job_.graph.nodes[id];
    if (AttrOf<FWeights>(node) == nullptr) return "a softmax's shares are too small for one range";
    if (job_.ranges.Given(job_.graph.TensorName(node.inputs[0]))) return nullptr;
    // For a convolution it costs more, and so is left to repair.
    if (LayerOf(node).channels_last && job_.zero_reach[id] != ZeroReach::kDirect) return nullptr;
    if (job_.ranges.stay_unknown()) return "its data is not calibrated";
    if (job_.zero_reach[id] != ZeroReach::kNone) return "some of its data was always zero";
    if (!job_.techniques.row_ranges || reads_image) return nullptr;
    // Around attention all is float anyway, and a few tokens set the extremes for all the others.
    if (has_attention_) return "the model has attention";
    const auto [entry, is_new] = job_.needs_rows.try_emplace(id);
    if (is_new) entry->second = OneRangeLosesTooMuch(job_, layers_, node);
    return entry->second ? "one range would lose too much" : nullptr;
  }

 private:
  const Job& job_;
  FloatLayers layers_;
  bool has_attention_;
};

}  // namespace

bool CanTakeRowRanges(const Job& job, const Schemes& schemes, int id) {
  const Node& node = job.graph.nodes[id];
  return schemes.GivesAccumulators(id) && job.QuantizedForm(id, Scheme::kPerRow) != nullptr &&
         (AttrOf<FWeights>(node) != nullptr || job.options.mode == QuantizeMode::kSmart);
}

Recipe ChooseRowRanges(const Job& job, Recipe recipe) {
  const Schemes schemes(job, recipe);
  const RowRules rules(job);
  std::vector<bool> gives_image(job.graph.size());
  for (int id = 0; id < job.graph.size(); ++id) {
    const Node& node = job.graph.nodes[id];
    if (schemes[id] != Scheme::kPerTensor) continue;
    const std::vector<Edge> inputs = schemes.CodeInputs(id);
    const bool reads_image = std::any_of(inputs.begin(), inputs.end(),
                                         [&](Edge input) { return gives_image[input.node]; });
    const char* reason =
        CanTakeRowRanges(job, schemes, id) ? rules.ReasonFor(id, reads_image) : nullptr;
    if (reason != nullptr) {
      recipe.nodes[node.name] = {Scheme::kPerRow, reason};
    } else {
      gives_image[id] =
          AttrOf<FWeights>(node) != nullptr ? LayerOf(node).channels_last : reads_image;
    }
  }
  return recipe;
}

}  // namespace requant
