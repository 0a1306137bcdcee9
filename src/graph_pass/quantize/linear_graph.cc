#include "graph_pass/quantize/linear_graph.h"

#include <algorithm>
#include <cfloat>
#include <set>

#include "graph/forward.h"
#include "graph/inference/inference.h"
#include "graph/node_error.h"
#include "graph/subgraphs.h"
#include "operator/quantization/linear.h"

namespace requant {
namespace {

/// A constant that takes so many steps counts as none: files need but a few.
constexpr int kTooDeep = 7;

/// What files give a channel of zeros.
bool IsScaleOfNothing(float scale) { return scale >= 0 && scale <= FLT_MIN; }

/// Takes from `rest` what int8 can hold. Returns whether that was all.
bool TakePart(std::vector<int16_t>& rest, const Tensor& part) {
  auto* codes = part.data<int8_t>();
  bool is_all = true;
  for (int16_t& value : rest) {
    const auto code = std::clamp<int16_t>(value, INT8_MIN, INT8_MAX);
    *codes++ = static_cast<int8_t>(code);
    value = static_cast<int16_t>(value - code);
    is_all &= value == 0;
  }
  return is_all;
}

std::vector<Tensor> SignedParts(const Tensor& codes, const std::vector<int32_t>& zero_points,
                                int axis) {
  const auto is_zero = [](int32_t value) { return value == 0; };
  if (codes.dtype() == DType::kInt8 &&
      std::all_of(zero_points.begin(), zero_points.end(), is_zero)) {
    return {codes};
  }
  std::vector<int16_t> rest(codes.size());
  ConvertElements(codes.raw(), codes.dtype(), rest.data(), DType::kInt16, codes.size());
  const int64_t inner = codes.shape().size(axis + 1, codes.shape().rank());
  for (int64_t first = 0; first < codes.size(); first += inner) {
    const int32_t zero_point = zero_points[first / inner % zero_points.size()];
    for (int64_t i = first; i < first + inner; ++i)
      rest[i] = static_cast<int16_t>(rest[i] - zero_point);
  }
  std::vector<Tensor> parts;
  do {
    parts.emplace_back(DType::kInt8, codes.shape());
  } while (!TakePart(rest, parts.back()));
  return parts;
}

}  // namespace

std::optional<Node> MakeQuantizedForm(const Node& node) {
  const auto* make_quantized_op = AttrOf<FQuantizedOp>(node);
  return make_quantized_op != nullptr ? AtNode(node, [&] { return (*make_quantized_op)(node); })
                                      : std::nullopt;
}

LinearGraph::LinearGraph(const Graph& graph)
    : graph_(graph), types_(InferTypes(graph)), depths_(graph.size()), destinations_(graph) {
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    int depth = node.is_input() || IsControlFlow(node) ? kTooDeep : 0;
    for (const Edge input : node.inputs) depth = std::max(depth, depths_[input.node] + 1);
    depths_[id] = std::min(depth, kTooDeep);
  }
  std::set<Edge> seen;
  for (const Output& output : graph.outputs) seen.insert(output.edge);
  for (int id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    for (int input = 0; input < static_cast<int>(node.inputs.size()); ++input) {
      if (ReadsOnlyShape(node, input)) continue;
      const std::optional<Grid> wanted = WantedBy(id, input);
      std::optional<Grid>& destination = destinations_[node.inputs[input]];
      const bool is_first = seen.insert(node.inputs[input]).second;
      destination = is_first || destination == wanted ? wanted : std::nullopt;
    }
  }
}

std::optional<Grid> LinearGraph::WantedBy(int reader, int input) const {
  const Node& node = graph_.nodes[reader];
  if (node.Is(kQuantizeLinear)) return input == 0 ? GridOf(node) : std::nullopt;
  if (node.num_outputs != 1 || !Destination({reader, 0})) return std::nullopt;
  const std::optional<Node> quantized_op = MakeQuantizedForm(node);
  const bool commutes =
      quantized_op && SharesRangeWithInputs(*quantized_op) && !StaysFloat(*quantized_op, input);
  return commutes ? Destination({reader, 0}) : std::nullopt;
}

bool LinearGraph::IsConstant(Edge edge) const { return depths_[edge.node] < kTooDeep; }

Tensor LinearGraph::Constant(Edge edge) const {
  const Node& node = graph_.producer(edge);
  if (node.op == nullptr) return node.value;
  std::vector<Tensor> inputs;
  inputs.reserve(node.inputs.size());
  for (const Edge input : node.inputs) inputs.push_back(Constant(input));
  return Evaluate(node, inputs)[edge.index].As(Layout::kRowMajor);
}

std::optional<Grid> LinearGraph::GridOf(const Node& linear) const {
  const Edge zero_edge = linear.inputs[2];
  if (!IsConstant(linear.inputs[1]) || !IsConstant(zero_edge) || !Is8Bit(dtype(zero_edge))) {
    return std::nullopt;
  }
  const std::vector<float> scale = Constant(linear.inputs[1]).ToVector<float>();
  const std::vector<int32_t> zero_point = Constant(zero_edge).ToVector<int32_t>();
  if (scale.size() != 1 || zero_point.size() != 1 || !IsRangeScale(scale[0])) return std::nullopt;
  return Grid{scale[0], zero_point[0] + (dtype(zero_edge) == DType::kInt8 ? 128 : 0)};
}

std::optional<SignedWeight> LinearGraph::WeightOf(const Node& layer) const {
  const Node& source = graph_.producer(layer.inputs[1]);
  if (!source.Is(kDequantizeLinear) || !IsConstant(layer.inputs[1]) ||
      !Is8Bit(dtype(source.inputs[0]))) {
    return std::nullopt;
  }
  const std::vector<Tensor> in{Constant(source.inputs[0]), Constant(source.inputs[1]),
                               Constant(source.inputs[2])};
  InferOutputs(source, in);  // Throws unless their shapes fit.
  const Shape& shape = in[0].shape();
  const std::vector<float> scales = in[1].ToVector<float>();
  const auto& param = source.param<LinearParam>();
  const WeightInfo info = WeightInfoOf(layer);
  const int axis = info.transposed ? 1 : 0;
  const auto has_range = [](float scale) { return IsRangeScale(scale) || IsScaleOfNothing(scale); };
  if (shape.rank() < 2 || shape.size() == 0 ||
      !std::all_of(scales.begin(), scales.end(), has_range)) {
    return std::nullopt;
  }
  if ((in[1].size() > 1 || in[2].size() > 1) &&
      (param.block_size > 0 || ResolveAxis(param.axis.value(), shape) != axis)) {
    return std::nullopt;
  }
  // The groups of a transposed convolution share their scales.
  const int64_t count =
      scales.size() > 1 && info.transposed ? in[1].size() * info.groups : in[1].size();
  SignedWeight weight{SignedParts(in[0], in[2].ToVector<int32_t>(), axis),
                      Tensor(DType::kFloat32, {count}), Tensor(DType::kFloat32, {count})};
  for (int64_t i = 0; i < count; ++i) {
    const float scale = scales[i % scales.size()];
    const Range range = IsScaleOfNothing(scale) ? Range{} : RangeOfLinear(scale, 0, DType::kInt8);
    weight.min.data<float>()[i] = range.min;
    weight.max.data<float>()[i] = range.max;
  }
  return weight;
}

}  // namespace requant
