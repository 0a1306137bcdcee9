#include "quantize/weights/round_weights.h"

#include <tuple>
#include <utility>

#include "graph/inference/inference.h"
#include "graph/node_error.h"
#include "graph_pass/quantize/quantized_builder.h"
#include "operator/nn/weight_matrix.h"
#include "operator/quantization/layer_sums.h"
#include "quantize/recipe/edit.h"
#include "quantize/recipe/target.h"
#include "quantize/statistics/statistics.h"
#include "quantize/weights/gptq.h"

namespace requant {
namespace {

/// What is known beforehand of the data that a layer reads.
struct LayerData {
  float scale = 0;  ///< 0 if it is unknown.
  const InputMoments* moments = nullptr;
  ChannelScaling scaling;
};

std::map<std::string, LayerData> DataOfLayers(const Recipe& recipe) {
  const Graph& graph = recipe.model.graph();
  std::map<std::string, LayerData> layers;
  for (const Node& node : graph.nodes) {
    const Scheme scheme = recipe.SchemeOf(node.name);
    if (AttrOf<FWeights>(node) == nullptr || scheme == Scheme::kFloat) continue;
    LayerData& layer = layers[node.name];
    layer.scaling = recipe.nodes.at(node.name).data_scaling;
    const std::string data = graph.TensorName(node.inputs[0]);
    if (const auto range = RangeIn(recipe.ranges, data); range && scheme == Scheme::kPerTensor) {
      layer.scale = StepOf(EncodingOf(*range, recipe.Of(data).dtype));
    }
    if (recipe.statistics == nullptr) continue;
    const auto moments = recipe.statistics->layers.find(node.name);
    if (moments != recipe.statistics->layers.end() && moments->second.count() > 0) {
      layer.moments = &moments->second;
    }
  }
  return layers;
}

ChannelScaling ByColumn(const ChannelScaling& channels, const InputMoments::Block& block,
                        int64_t group_inputs) {
  ChannelScaling columns;
  for (int64_t col = block.first; col < block.first + block.width; ++col) {
    const int64_t channel = block.group * group_inputs + col % group_inputs;
    columns.gains.push_back(channels.gain(channel));
    columns.centres.push_back(channels.centre(channel));
  }
  return columns;
}

/// Widens the range of a short row a little, to where its weights happen to lie closest to codes.
/// In a long row, that evens out.
void SearchScale(const Gptq& gptq, const float* weights, const WeightGrid& grid,
                 const Quantized& codes, int64_t row) {
  constexpr int kTrials = 32;
  constexpr float kMostWidening = 0.25F;
  std::vector<int8_t> unused(codes.data.shape()[1]);
  const float finest = codes.range(row).max;
  std::pair<double, float> best{HUGE_VAL, finest};
  for (int trial = 0; trial < kTrials; ++trial) {
    const float end = finest * (1 + kMostWidening * static_cast<float>(trial) / kTrials);
    if (!std::isfinite(end)) break;
    const Encoding encoding = EncodingOf({-end, end}, DType::kInt8);
    best = std::min(best, {gptq.Round(weights, encoding, grid, unused.data()).variance, end});
  }
  codes.SetRange({-best.second, best.second}, row);
}

/// Rounds again, for the least error on data like that of `moments`. A transposed convolution's
/// taps are rounded one by one, since they do not all meet in one result.
void RoundForData(const Tensor& rows, const WeightMatrix& matrix, const WeightGrid& grid,
                  const LayerData& data, const Rounded& rounded, std::vector<float>& bias) {
  constexpr int64_t kShortRow = 64;
  const InputMoments& moments = *data.moments;
  const int64_t group_rows = matrix.rows() / matrix.groups();
  const int64_t cols = matrix.cols();
  const int64_t span = matrix.is_transposed() ? matrix.group_inputs() : cols;
  // No pair of weights may be split.
  if (span < cols && span % 2 == 1 && grid.pair_bounded) return;
  const bool tries_ranges = span == cols && cols <= kShortRow && !grid.pins_peak;
  const Quantized codes{rounded.codes, rounded.min, rounded.max};
  const auto blocks = static_cast<int64_t>(moments.blocks().size());
  std::vector<double> losses(blocks * group_rows);
  ParallelFor(blocks, 1, [&](int64_t begin, int64_t end, int) {
    for (int64_t index = begin; index < end; ++index) {
      const InputMoments::Block& block = moments.blocks()[index];
      const std::optional<Gptq> gptq =
          Gptq::For(block, moments.count(), ByColumn(data.scaling, block, matrix.group_inputs()),
                    span == cols);
      for (int64_t i = 0; gptq && i < group_rows; ++i) {
        const int64_t row = block.group * group_rows + i;
        const float* weights = rows.data<float>();
        if (tries_ranges) SearchScale(*gptq, weights + row * cols, grid, codes, row);
        for (int64_t first = row * cols + block.first; first < (row + 1) * cols; first += span) {
          losses[index * group_rows + i] = gptq->Round(weights + first, codes.encoding(row), grid,
                                                       rounded.codes.data<int8_t>() + first)
                                               .mean;
        }
      }
    }
  });
  for (int64_t i = 0; span == cols && i < blocks * group_rows; ++i) {
    bias[moments.blocks()[i / group_rows].group * group_rows + i % group_rows] +=
        static_cast<float>(losses[i]);
  }
}

/// Also corrects `bias`.
Rounded RoundWeight(const Tensor& weight, const WeightMatrix& matrix, const WeightGrid& grid,
                    const LayerData& data, std::vector<float>& bias) {
  const Tensor rows = matrix.ToRows(weight);
  const Rounded rounded = RoundToNearest(rows, grid, data.scale, bias);
  // In a longer row, only the nearest codes are sure to keep a sum within int32.
  const bool any_codes_fit = matrix.cols() * INT8_MAX * UINT8_MAX < kBiasLimit;
  if (data.moments != nullptr && any_codes_fit) {
    RoundForData(rows, matrix, grid, data, rounded, bias);
  }
  return {matrix.FromRows(rounded.codes), rounded.min.Reshaped(matrix.RangeShape()),
          rounded.max.Reshaped(matrix.RangeShape())};
}

size_t HashOf(const Tensor& weight, const std::vector<float>& bias, const WeightGrid& grid,
              const LayerData& data) {
  const auto of_bytes = [](const void* bytes, size_t count) {
    return std::hash<std::string_view>()({static_cast<const char*>(bytes), count});
  };
  const auto of_floats = [&](const std::vector<float>& values) {
    return of_bytes(values.data(), values.size() * sizeof(float));
  };
  return std::hash<std::string>()(
      Format("{} {} {} {} {} {} {}", of_bytes(weight.raw(), weight.bytes()), of_floats(bias),
             of_floats(data.scaling.gains), of_floats(data.scaling.centres), grid.top, data.scale,
             data.moments != nullptr ? data.moments->count() : 0));
}

/// Adds the weight, and then the bias if there is one.
std::vector<Operand> AddRoundedParameters(const Graph& graph, Rewriter& rewriter, const Node& layer,
                                          const LayerData& data, DType data_type,
                                          const TargetTraits& target, RoundedLayer& last) {
  const WeightInfo info = WeightInfoOf(layer);
  // Each of the two comes through a quantizer.
  const auto float_input = [&](int input, const char* what) -> const Node& {
    const Node& parameter = graph.producer(graph.producer(layer.inputs[input]).inputs[0]);
    RequireFinite(parameter.value, what);
    return parameter;
  };
  const Node& weight = float_input(1, "weight");
  const WeightMatrix matrix(weight.value.shape(), info);
  std::vector<float> bias = info.has_bias ? float_input(2, "bias").value.ToVector<float>()
                                          : std::vector<float>(matrix.rows());
  if (static_cast<int64_t>(bias.size()) != matrix.rows()) {
    Fail(
        "a bias of {} values does not fit weight {}. Check that the parameter file is this model's",
        bias.size(), weight.value.shape());
  }

  std::vector<Operand> parameters;
  const auto add = [&](const std::string& stem, const Rounded& rounded) {
    parameters.emplace_back(AddQuantizedParameter(rewriter, stem + "_quantize", rounded.codes,
                                                  rounded.min, rounded.max));
  };
  WeightGrid grid = target.weight_grid(layer, matrix, data_type);
  // Uncalibrated, such a consumer rounds all rows again in one range, so the finest codes are best.
  if (grid.pins_peak && data.scale == 0) grid.top = INT8_MAX;
  const size_t hash = HashOf(weight.value, bias, grid, data);
  if (last.hash_of_inputs != hash || !last.weight.codes.has_data()) {
    last.weight = RoundWeight(weight.value, matrix, grid, data, bias);
    last.bias = std::move(bias);
    last.hash_of_inputs = hash;
  }
  add(weight.name, last.weight);
  if (info.has_bias || data.moments != nullptr) add(layer.name + "_bias", RoundBias(last.bias));
  return parameters;
}

std::vector<Edge> AddLayer(Rewriter& rewriter, const Node& layer, std::vector<Operand> operands) {
  const bool has_bias = operands.size() > 1;
  operands.insert(operands.begin(), Mapped(rewriter, QuantizedOperand(layer, 0)));
  return AddQuantizedNode(rewriter, layer, operands,
                          has_bias ? Attrs{{"no_bias", "False"}} : Attrs());
}

/// Layers that differ only in their data, as the steps of an unrolled recurrence do. Their
/// parameters are rounded once, for the data of them all.
struct TiedLayers {
  void Add(const LayerData& layer) {
    if (data.moments != nullptr && layer.moments != nullptr) {
      if (data.moments != &pooled) pooled = *std::exchange(data.moments, &pooled);
      pooled.Merge(*layer.moments);
    }
    if (data.moments == nullptr) data.moments = layer.moments;
    if (layer.scale > 0 && (data.scale == 0 || layer.scale < data.scale)) data.scale = layer.scale;
    data.scaling = layer.scaling;
  }

  LayerData data;
  InputMoments pooled;
  std::vector<Operand> rounded;
};

}  // namespace

Graph RoundWeights(const Graph& graph, const Recipe& recipe, RoundedWeightsCache& cache) {
  const std::map<std::string, LayerData> layers = DataOfLayers(recipe);
  const TargetTraits& target = TraitsOf(recipe.target);
  const EdgeMap<DType> types = InferTypes(graph);
  // An equalized layer has a weight of its own, and so shares none.
  std::map<std::tuple<bool, Attrs, DType, Edge, Edge>, TiedLayers> by_kind;
  std::vector<TiedLayers*> tied_of(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (AttrOf<FWeights>(node) == nullptr || !IsQuantized(node)) continue;
    const WeightInfo info = WeightInfoOf(node);
    const Edge bias = info.has_bias ? node.inputs[2] : Edge{};
    tied_of[id] =
        &by_kind[{info.transposed, node.attrs, types[node.inputs[0]], node.inputs[1], bias}];
    if (const auto data = layers.find(node.name); data != layers.end()) {
      tied_of[id]->Add(data->second);
    }
  }
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    TiedLayers* tied = tied_of[id];
    if (tied == nullptr) return std::nullopt;
    return AtNode(node, [&] {
      if (tied->rounded.empty()) {
        tied->rounded = AddRoundedParameters(graph, rewriter, node, tied->data,
                                             types[node.inputs[0]], target, cache[node.name]);
      }
      return AddLayer(rewriter, node, tied->rounded);
    });
  });
}

}  // namespace requant
