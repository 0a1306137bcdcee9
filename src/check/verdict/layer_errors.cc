#include "check/verdict/layer_errors.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "check/compare/padding.h"
#include "check/verdict/channel_fit.h"
#include "core/threads.h"
#include "data/batches.h"
#include "graph/forward.h"
#include "graph_pass/passes.h"
#include "graph_pass/simplify/fold_bias.h"
#include "operator/nn/layer.h"
#include "operator/quantization/grouped.h"
#include "operator/quantization/layer_inputs.h"
#include "runtime/executor.h"

namespace requant {
namespace {

/// Runs a graph unfused, and shows each layer's call.
class LayerWatch final : Executor::Observer {
 public:
  using Visit = std::function<void(const OpCall&)>;

  LayerWatch(const Graph& graph, int threads) : executor_(graph, threads) {}

  void Run(const Feed& feed, Visit visit) {
    visit_ = std::move(visit);
    executor_.Run(feed, this);
  }

 private:
  void OnStart(const std::vector<Tensor>& /*inputs*/) override {}
  void OnStep(const PlannedStep& step, const OpCall& call) override {
    if (!step.changes_layout && AttrOf<FWeights>(call.node) != nullptr) visit_(call);
  }

  Executor executor_;
  Visit visit_;
};

/// A layer's data has one range, or one for each row.
Tensor RealData(const Quantized& data) {
  const std::vector<int32_t> codes = data.data.ToVector<int32_t>();
  std::vector<float> values(codes.size());
  const int64_t rows = data.min.size();
  for (int64_t row = 0; row < rows; ++row) {
    const Encoding encoding = data.encoding(row);
    const int64_t length = data.data.size() / rows;
    for (int64_t index = row * length; index < (row + 1) * length; ++index) {
      values[index] = DequantizeValue(codes[index], encoding);
    }
  }
  return {data.data.shape(), values};
}

Tensor RealResult(const std::vector<Tensor>& outputs) {
  if (outputs[0].dtype() == DType::kFloat32) return outputs[0];
  return Evaluate(Node::Call("_contrib_dequantize", "dequantize", {}), outputs)[0];
}

bool TakesImages(const Node& layer) { return !IsGrouped(layer) && LayerOf(layer).channels_last; }

/// Whether two layers have the same geometry, and weights of the same shape.
bool AreAlikeLayers(const Graph& reference, const Node& exact, const Graph& model,
                    const Node& rounded) {
  const std::optional<Shape>& weight = reference.producer(exact.inputs[1]).shape;
  if (!IsGrouped(rounded)) {
    return LayerOf(exact).window == LayerOf(rounded).window &&
           weight == model.producer(rounded.inputs[1]).shape;
  }
  const kernel::GroupShape shape = GroupShapeOf(rounded);
  return !TakesImages(exact) && weight == Shape{shape.rows, shape.cols};
}

/// The weights as multiples of one step, as far as they are in groups. Without data if unknown.
Tensor StepsOfWeights(const Graph& model, const Node& layer) {
  if (!IsGrouped(layer)) return model.producer(layer.inputs[1]).value;
  const std::optional<kernel::GroupedWeights> weights = GroupedWeightsOf(model, layer);
  if (!weights) return {};
  const kernel::GroupShape& shape = weights->shape;
  Tensor steps(DType::kFloat32, {shape.rows, shape.cols});
  for (int64_t row = 0; row < shape.rows; ++row) {
    float* values = steps.data<float>() + row * shape.cols;
    weights->DequantizeRow(row, values);
    float step = 0;
    for (int64_t group = 0; group < shape.groups(); ++group) {
      step += std::abs(weights->GridAt(row, group).scale) / static_cast<float>(shape.groups());
    }
    for (int64_t col = 0; col < shape.cols && step > 0; ++col) values[col] /= step;
  }
  return steps;
}

/// A layer of the float graph, and what stands for it in the other.
class LayerPair {
 public:
  /// `padding` is null, or always that of the present batch.
  LayerPair(const Graph& reference, const Node& exact, const Graph& model, const Node& rounded,
            const Padding* padding)
      : model_(model),
        rounded_(rounded),
        padding_(padding),
        weight_(reference.producer(exact.inputs[1]).value) {
    error_.name = rounded.name;
    error_.reference_name = exact.name;
    error_.op = exact.op->name;
    error_.is_int8 = IsQuantized(rounded);
  }

  // For each batch these three in turn, then Fit once, then TryAlone for each batch.

  void StartBatch() { calls_.clear(); }

  void SeeRounded(const OpCall& call) {
    constexpr size_t kMostIterations = 64;
    if (calls_.size() == kMostIterations) return;
    calls_.push_back({SampleOfResult(call, RealResult(call.out)), std::nullopt});
    if (!error_.is_int8) return;
    if (IsGrouped(rounded_)) return void(calls_.back().data = SampleOfData(call, call.in[0]));
    const int range = LayerPorts(call.node).data_range();
    ChannelSample& data =
        calls_.back().data.emplace(SampleOfData(call, RealData(Quantized::In(call, 0, range))));
    data_type_ = call.in[0].dtype();
    last_range_ = {call.in[range].Clone(), call.in[range + 1].Clone()};
    // Clipped values would make the gain seem smaller, and so hide the clipping. A range that is
    // taken at run time clips nothing, and a large channel may always be at its end.
    if (const std::optional<Range> ends = TakesRangeAtRunTime() ? std::nullopt : LastRange()) {
      for (float& value : data.values) {
        if (value <= ends->min || value >= ends->max) value = NAN;
      }
    }
  }

  void SeeExact(const OpCall& call) {
    if (calls_.empty()) return;
    const RoundedCall& rounded = calls_.front();
    accumulated_.Add(rounded.result, SampleOfResult(call, call.out[0]));
    if (rounded.data) scaling_.Add(SampleOfData(call, call.in[0]), *rounded.data);
    calls_.pop_front();
  }

  void Fit() {
    // Only data that is rounded by rows is ever centred. Elsewhere an offset would fit noise.
    lines_ = scaling_.Lines(error_.is_int8 && !TakesImages(rounded_) && TakesRangeAtRunTime());
    const Tensor codes = StepsOfWeights(model_, rounded_);
    if (!weight_.has_data() || !codes.has_data() || !HasConstantParameters()) lines_.clear();
    if (lines_.empty()) return;
    RefineGains(weight_, codes, WeightInfoOf(rounded_), lines_);
    if (!TakesRangeAtRunTime()) error_.range = LastRange();
  }

  /// Runs the int8 layer on the float one's data.
  void TryAlone(const OpCall& call) {
    if (lines_.empty()) return;
    const Tensor data = Scaled(call);
    error_.data.Add(WithoutPadding(call, data));
    std::vector<Tensor> inputs;
    inputs.reserve(rounded_.inputs.size());
    for (const Edge edge : rounded_.inputs) inputs.push_back(model_.producer(edge).value);
    inputs[0] = data;
    if (!IsGrouped(rounded_)) {
      const std::vector<Tensor> codes = Evaluate(Quantizer(), {data});
      const int range = LayerPorts(rounded_).data_range();
      inputs[0] = codes[0];
      inputs[range] = codes[1];
      inputs[range + 1] = codes[2];
    }
    own_.Add(SampleOfResult(call, RealResult(Evaluate(rounded_, inputs))),
             SampleOfResult(call, call.out[0]));
  }

  LayerError Result() && {
    error_.own_db = own_.Sqnr(true);
    error_.accumulated_db = accumulated_.Sqnr(false);
    // The accumulated error contains the own one. What exceeds it comes from gains that fit badly.
    if (error_.own_db && error_.accumulated_db)
      error_.own_db = std::max(*error_.own_db, *error_.accumulated_db);
    return std::move(error_);
  }

 private:
  /// For a layer's data or result.
  Tensor WithoutPadding(const OpCall& call, const Tensor& values) const {
    const bool takes_last_axis =
        !WeightInfoOf(call.node).result_rank || call.in[0].shape().rank() == 2;
    if (padding_ == nullptr || !takes_last_axis) return values;
    return padding_->LeftOutOf(values.As(Layout::kRowMajor)).value_or(values);
  }

  ChannelSample SampleOfResult(const OpCall& call, const Tensor& all) const {
    const Tensor result = WithoutPadding(call, all);
    const Shape& shape = result.shape();
    const int axis = ChannelAxis(call.node, shape);
    return {result, shape[axis], shape.size(axis + 1, shape.rank())};
  }

  /// How many elements of one channel follow each other in a layer's data.
  static int64_t RunOfData(const OpCall& call) {
    const Shape& shape = call.in[0].shape();
    return TakesImages(call.node) ? shape.size(2, shape.rank()) : 1;
  }

  ChannelSample SampleOfData(const OpCall& call, const Tensor& data) const {
    const int64_t channels = IsGrouped(call.node)
                                 ? GroupShapeOf(call.node).cols
                                 : call.in[TakesImages(call.node) ? 0 : 1].shape()[1];
    return {WithoutPadding(call, data), channels, RunOfData(call)};
  }

  Tensor Scaled(const OpCall& call) const {
    std::vector<float> values = call.in[0].ToVector<float>();
    const int64_t run = RunOfData(call);
    size_t channel = 0;
    for (auto first = values.begin(); first != values.end(); first += run) {
      const Line& line = lines_[channel++ % lines_.size()];
      std::transform(first, first + run, first, [&](float value) {
        return static_cast<float>(line.gain * value + line.offset);
      });
    }
    return {call.in[0].shape(), values};
  }

  /// What the lowest and the highest code of the data meant, if that was the same for all of it.
  std::optional<Range> LastRange() const {
    if (last_range_[0].size() != 1) return std::nullopt;
    const Encoding encoding =
        EncodingOf(Range{*last_range_[0].data<float>(), *last_range_[1].data<float>()}, data_type_);
    return Range{DequantizeValue(encoding.lowest, encoding),
                 DequantizeValue(encoding.highest, encoding)};
  }

  bool HasConstantParameters() const {
    const auto reads_data = [&](Edge edge) { return !model_.producer(edge).is_constant(); };
    return std::count_if(rounded_.inputs.begin(), rounded_.inputs.end(), reads_data) <= 3;
  }

  /// Follows the range back through the nodes that hand it on.
  bool TakesRangeAtRunTime() const {
    if (IsGrouped(rounded_)) return true;
    const Node* node = &model_.producer(rounded_.inputs[0]);
    while (IsQuantized(*node) && !IsQuantizer(*node) && !MeasuresRange(*node) &&
           node->attrs.count("max_calib_range") == 0) {
      node = &model_.producer(node->inputs[0]);
    }
    return RangeSourceOf(*node) == RangeSource::kRows || MeasuresRange(*node);
  }

  Node Quantizer() const {
    const Node& source = model_.producer(rounded_.inputs[0]);
    if (IsQuantizer(source) && source.inputs.size() == 1) return source;
    Attrs attrs{{"out_type", ToString(data_type_)}};
    if (error_.range) {
      attrs["min_calib_range"] = Format("{}", error_.range->min);
      attrs["max_calib_range"] = Format("{}", error_.range->max);
    }
    return Node::Call("_contrib_quantize_v2", source.name, attrs);
  }

  const Graph& model_;
  const Node& rounded_;
  const Padding* padding_;
  Tensor weight_;
  LayerError error_;

  struct RoundedCall {
    ChannelSample result;
    std::optional<ChannelSample> data;
  };
  std::deque<RoundedCall> calls_;  ///< In a loop, one for each of the first iterations.
  DType data_type_ = DType::kUint8;
  std::vector<Tensor> last_range_;

  ChannelFit scaling_;
  std::vector<Line> lines_;
  ChannelFit accumulated_;
  ChannelFit own_;
};

std::vector<const Node*> LayersOf(const Graph& graph) {
  std::vector<const Node*> layers;
  for (const Node& node : graph.nodes) {
    if (AttrOf<FWeights>(node) != nullptr) layers.push_back(&node);
  }
  return layers;
}

/// The float layer of the same name. Another tool's file may have renamed them all, but keeps their
/// order.
const Node* Counterpart(const std::vector<const Node*>& exact,
                        const std::vector<const Node*>& rounded, size_t index) {
  const auto named = std::find_if(exact.begin(), exact.end(), [&](const Node* node) {
    return node->name == rounded[index]->name;
  });
  if (named != exact.end()) return *named;
  return exact.size() == rounded.size() ? exact[index] : nullptr;
}

/// Folds the adds that quantizing has folded, so that a layer's result means the same in both.
Graph WithBiasesAsIn(const Graph& model, const Graph& reference) {
  std::set<std::string> names;
  for (const Node& node : model.nodes) names.insert(node.name);
  const auto is_kept_add = [&](int id) {
    return IsAdd(reference.nodes[id]) && names.count(reference.nodes[id].name) > 0;
  };
  return FoldBiasAdds(reference, is_kept_add);
}

}  // namespace

std::vector<LayerError> MeasureLayers(const Graph& reference, const Graph& model,
                                      const std::vector<Batch>& samples,
                                      const CompareOptions& options) {
  const int threads = ResolveThreadCount(options.threads);
  const ThreadScope scope(threads);
  const Graph rounded_graph = Simplify(model);
  const Graph exact_graph = WithBiasesAsIn(rounded_graph, Simplify(reference));
  const std::vector<const Node*> exact = LayersOf(exact_graph);
  const std::vector<const Node*> rounded = LayersOf(rounded_graph);

  const PaddingFinder padding_finder(exact_graph, threads);
  Padding padding;
  using Places = std::map<std::string, size_t>;
  Places exact_places;
  Places rounded_places;
  std::vector<LayerPair> pairs;
  for (size_t index = 0; index < rounded.size(); ++index) {
    const Node& layer = *rounded[index];
    const Node* original = Counterpart(exact, rounded, index);
    if (original == nullptr || IsQuantized(*original) || HasResidual(layer) ||
        !AreAlikeLayers(exact_graph, *original, rounded_graph, layer) ||
        !exact_places.emplace(original->name, pairs.size()).second) {
      continue;
    }
    rounded_places[layer.name] = pairs.size();
    const bool may_be_padded = padding_finder.Concerns(original->inputs[0].node);
    pairs.emplace_back(exact_graph, *original, rounded_graph, layer,
                       may_be_padded ? &padding : nullptr);
  }
  const auto each = [&](const Places& places, void (LayerPair::*see)(const OpCall&)) {
    return [&pairs, &places, see](const OpCall& call) {
      const auto place = places.find(call.node.name);
      if (place != places.end()) (pairs[place->second].*see)(call);
    };
  };

  LayerWatch exact_run(exact_graph, threads);
  LayerWatch rounded_run(rounded_graph, threads);
  ForEachBatch(*OpenData(samples), options.on_progress, [&](const Batch& batch) {
    padding = padding_finder.Find(batch.feed);
    for (LayerPair& pair : pairs) pair.StartBatch();
    rounded_run.Run(batch.feed, each(rounded_places, &LayerPair::SeeRounded));
    exact_run.Run(batch.feed, each(exact_places, &LayerPair::SeeExact));
  });
  for (LayerPair& pair : pairs) pair.Fit();
  ForEachBatch(*OpenData(samples), options.on_progress, [&](const Batch& batch) {
    padding = padding_finder.Find(batch.feed);
    exact_run.Run(batch.feed, each(exact_places, &LayerPair::TryAlone));
  });

  std::vector<LayerError> errors;
  errors.reserve(pairs.size());
  for (LayerPair& pair : pairs) errors.push_back(std::move(pair).Result());
  return errors;
}

}  // namespace requant
