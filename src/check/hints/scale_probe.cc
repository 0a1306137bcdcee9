#include "check/hints/scale_probe.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "core/threads.h"
#include "graph/forward.h"
#include "operator/common.h"
#include "operator/nn/batch_norm.h"

namespace requant {
namespace {

constexpr int kMovingMean = 3;
constexpr int kMovingVariance = 4;

// The usual slips are by a factor of 58 to 255, and right data is within a factor of about 4.
constexpr double kMostDeviations = 12;
constexpr double kMostRanges = 4;
constexpr double kLeastPartOfRange = 1.0 / 32;
/// No usual way to normalize a picture gives larger values.
constexpr float kLargestNormalized = 4;
constexpr float kEnlargement = 128;

constexpr float kRelu6Bound = 6;
constexpr size_t kMostSteps = 64;

/// An untrained one has means of 0, and so has one that only stands for a scale and a shift.
bool IsTrainedBatchNorm(const Graph& graph, const Node& node) {
  if (!node.Is("BatchNorm")) return false;
  const Tensor& stored = graph.producer(node.inputs[kMovingMean]).value;
  if (!stored.has_data()) return false;
  const std::vector<float> means = stored.ToVector<float>();
  return std::any_of(means.begin(), means.end(), [](float mean) { return mean != 0; });
}

bool IsRelu6(const Node& node) {
  const std::optional<Bounds> bounds = ClampOf(node);
  return bounds && bounds->lower == 0 && bounds->upper == kRelu6Bound;
}

/// Codes that lost their scale may give sums of any size, even in a model that works.
bool HasCodesForWeights(const Graph& graph, const Node& node) {
  if (AttrOf<FWeights>(node) == nullptr) return false;
  const Tensor& weight = graph.producer(node.inputs[1]).value;
  if (!weight.has_data() || weight.dtype() != DType::kFloat32) return false;
  const float* begin = weight.data<float>();
  const float* end = begin + weight.size();
  return std::all_of(begin, end, [](float value) { return value == std::trunc(value); }) &&
         std::any_of(begin, end, [](float value) { return std::abs(value) > 1; });
}

/// How a node's results come about, if it is from one input and parameters alone.
struct Origin {
  bool reads_input = false;
  int layers = 0;
};

std::optional<Origin> OriginOf(const Node& node, const std::vector<std::optional<Origin>>& known) {
  if (node.is_constant()) return Origin{};
  if (AttrOf<FCompute>(node) == nullptr || ReadsIndices(node, 0)) return std::nullopt;
  Origin origin;
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    const std::optional<Origin>& from = known[node.inputs[index].node];
    if (!from) return std::nullopt;
    if (ReadsOnlyShape(node, static_cast<int>(index))) continue;
    origin.reads_input |= from->reads_input;
    origin.layers = std::max(origin.layers, from->layers);
  }
  if (AttrOf<FWeights>(node) != nullptr && ++origin.layers > 1) return std::nullopt;
  return origin;
}

std::optional<int> FindScaleNode(const Graph& graph, int input) {
  std::vector<std::optional<Origin>> origins(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    const std::optional<Origin> origin = id == input ? Origin{true, 0} : OriginOf(node, origins);
    if (!origin || HasCodesForWeights(graph, node)) continue;
    origins[id] = origin;
    if (!origin->reads_input) continue;
    if (IsTrainedBatchNorm(graph, node) || IsQuantizer(node) ||
        (origin->layers > 0 && IsRelu6(node))) {
      return id;
    }
  }
  return std::nullopt;
}

std::vector<int> CallsUpTo(const Graph& graph, int last) {
  std::vector<bool> is_needed(last + 1);
  is_needed[last] = true;
  std::vector<int> calls;
  for (int id = last; id >= 0; --id) {
    if (!is_needed[id] || graph.nodes[id].op == nullptr) continue;
    calls.push_back(id);
    for (const Edge input : graph.nodes[id].inputs) is_needed[input.node] = true;
  }
  return {calls.rbegin(), calls.rend()};
}

/// The largest size in the range that a quantizer gives its result.
float RangeOfQuantizer(const Node& node, const std::vector<Tensor>& in) {
  const std::vector<Tensor> out = Evaluate(node, in);
  float largest = 0;
  for (size_t index = DataOutputCount(node); index < out.size(); ++index) {
    for (const float end : out[index].ToVector<float>()) largest = std::max(largest, std::abs(end));
  }
  return largest;
}

/// Over the channels that have values, since some are dead and some see only borders.
template <class Channels, class Measure>
double Median(const Channels& channels, const Measure& measure) {
  std::vector<double> values;
  for (const auto& channel : channels) {
    if (channel.count > 0) values.push_back(measure(channel));
  }
  if (values.empty()) return NAN;
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

constexpr auto kRootMeanSquare = [](const auto& of) { return std::sqrt(of.squares / of.count); };
constexpr auto kDeviation = [](const auto& of) {
  return std::sqrt(std::max(of.squares / of.count - std::pow(of.sum / of.count, 2), 0.0));
};

}  // namespace

void ScaleProbe::Moments::Add(double value) {
  if (!std::isfinite(value)) return;
  ++count;
  sum += value;
  squares += value * value;
  peak = std::max(peak, std::abs(value));
}

ScaleProbe::ScaleProbe(Model model, int input, std::vector<int> steps)
    : model_(std::move(model)),
      input_(input),
      steps_(std::move(steps)),
      lowest_(INFINITY),
      highest_(-INFINITY) {}

std::optional<ScaleProbe> ScaleProbe::Find(const Model& model, int input) {
  const std::optional<int> scale_node = FindScaleNode(model.graph(), input);
  if (!scale_node) return std::nullopt;
  std::vector<int> steps = CallsUpTo(model.graph(), *scale_node);
  if (steps.size() > kMostSteps) return std::nullopt;
  return ScaleProbe(model, input, std::move(steps));
}

std::vector<Tensor> ScaleProbe::InputsOfScaleNode(const Tensor& samples) const {
  const Graph& graph = model_.graph();
  std::map<int, std::vector<Tensor>> results{
      {input_, {samples.As(graph.nodes[input_].dtype.value_or(DType::kFloat32))}}};
  std::vector<Tensor> in;
  for (const int id : steps_) {
    in.clear();
    for (const Edge edge : graph.nodes[id].inputs) {
      const Node& producer = graph.producer(edge);
      in.push_back(producer.is_constant() ? producer.value : results.at(edge.node)[edge.index]);
    }
    if (id != steps_.back()) results[id] = Evaluate(graph.nodes[id], in);
  }
  return in;
}

void ScaleProbe::Measure(const Tensor& samples, Channels& channels) const {
  const std::vector<Tensor> in = InputsOfScaleNode(samples);
  if (in[0].dtype() != DType::kFloat32) return;
  const std::vector<float> values = in[0].ToVector<float>();
  if (!scale_node().Is("BatchNorm")) {
    const bool is_relu6 = IsRelu6(scale_node());
    const double range = is_relu6 ? kRelu6Bound : RangeOfQuantizer(scale_node(), in);
    channels.resize(1);
    for (const float value : values)
      channels[0].Add((is_relu6 ? std::max(value, 0.0F) : value) / range);
    return;
  }
  DescribeOutputs(scale_node(), in);  // Throws unless the statistics fit the channels.
  const Shape& shape = in[0].shape();
  const int axis = ResolveAxis(BatchNormAxis(scale_node()), shape);
  const int64_t inner = shape.size(axis + 1, shape.rank());
  const std::vector<float> means = in[kMovingMean].ToVector<float>();
  const std::vector<float> variances = in[kMovingVariance].ToVector<float>();
  channels.resize(means.size());
  for (int64_t first = 0; first < in[0].size(); first += inner) {
    const int64_t channel = first / inner % shape[axis];
    const double deviation = std::sqrt(variances[channel]);
    for (int64_t i = first; i < first + inner; ++i)
      channels[channel].Add((values[i] - means[channel]) / deviation);
  }
}

void ScaleProbe::Add(const Tensor& samples) {
  const ThreadScope scope(1);
  std::vector<float> values = samples.ToVector<float>();
  for (float& value : values) {
    lowest_ = std::min(lowest_, value);
    highest_ = std::max(highest_, value);
    value *= kEnlargement;
  }
  are_pictures_ &= samples.shape().rank() == 4;
  try {
    Measure(samples, given_);
    if (MayBeNormalizedPictures() && scale_node().Is("BatchNorm"))
      Measure(Tensor(samples.shape(), values), enlarged_);
  } catch (const Error&) {
    return;
  }
}

bool ScaleProbe::MayBeNormalizedPictures() const {
  return are_pictures_ && lowest_ < highest_ && std::max(-lowest_, highest_) <= kLargestNormalized;
}

bool ScaleProbe::IsTooLarge() const {
  return Median(given_, kRootMeanSquare) >
         (scale_node().Is("BatchNorm") ? kMostDeviations : kMostRanges);
}

// Only for pictures: quiet sound is small too, and right.
bool ScaleProbe::IsTooSmall() const {
  if (!MayBeNormalizedPictures() || IsRelu6(scale_node())) return false;
  if (!scale_node().Is("BatchNorm"))
    return Median(given_, [](const Moments& all) { return all.peak; }) < kLeastPartOfRange;
  // A picture of one colour varies little too, but would lie far off if it were enlarged.
  return Median(given_, kDeviation) < 1 / kMostDeviations &&
         Median(enlarged_, kRootMeanSquare) < kMostDeviations / 2;
}

std::optional<std::string> ScaleProbe::Warning() const {
  const bool is_large = IsTooLarge();
  if (!is_large && !IsTooSmall()) return std::nullopt;
  return Format(
      "the input '{}' has values from {:.3g} to {:.3g}, but by the {} of '{}' the model was made "
      "for far {} ones. {}",
      model_.graph().nodes[input_].name, lowest_, highest_,
      scale_node().Is("BatchNorm") ? "moving statistics" : "range", scale_node().name,
      is_large ? "smaller" : "larger",
      is_large ? Format("Normalize the data as in training: pictures with {}, or {} and {}",
                        OptionName("PictureOptions::Preset()"), OptionName("PictureOptions::mean"),
                        OptionName("PictureOptions::std"))
               : "It may take pictures from 0 to 255, without normalizing");
}

}  // namespace requant
