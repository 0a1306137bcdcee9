#include "graph_pass/quantize/grouped_nodes.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <string_view>

#include "graph/node_error.h"
#include "operator/quantization/linear.h"

namespace requant {
namespace {

std::string_view BytesOfValue(const Tensor& value) {
  return {static_cast<const char*>(value.raw()), value.bytes()};
}

std::optional<BlockedMatrix> BlockedMatrixOf(const Graph& graph, const Node& source) {
  if (!source.Is("_requant_dequantize_linear")) return std::nullopt;
  const auto& param = source.param<LinearParam>();
  const Tensor& codes = graph.producer(source.inputs[0]).value;
  const Tensor& scales = graph.producer(source.inputs[1]).value;
  const Tensor& zero_points = graph.producer(source.inputs[2]).value;
  if (!codes.has_data() || !scales.has_data() || !zero_points.has_data() ||
      !Is8Bit(codes.dtype()) || codes.shape().rank() != 2 || codes.size() == 0 ||
      (param.axis != 1 && param.axis != -1) || !FitsGroups(param.block_size, codes.shape()[1])) {
    return std::nullopt;
  }
  const int64_t cols = codes.shape()[1];
  const Shape blocks{codes.shape()[0], CeilDiv<int64_t>(cols, param.block_size)};
  if (scales.shape() != blocks || (zero_points.size() != 1 && zero_points.shape() != blocks)) {
    return std::nullopt;
  }
  return BlockedMatrix{codes, scales, zero_points, cols, param.block_size};
}

}  // namespace

Edge GroupedParameters::Add(Rewriter& rewriter, const std::string& name, const Tensor& value) {
  if (const auto known = by_address_.find(value.raw());
      known != by_address_.end() && rewriter.producer(known->second).shape == value.shape()) {
    return known->second;
  }
  const size_t hash = std::hash<std::string_view>()(BytesOfValue(value));
  for (auto [entry, end] = by_hash_.equal_range(hash); entry != end; ++entry) {
    const Tensor& other = rewriter.producer(entry->second).value;
    if (other.dtype() == value.dtype() && other.shape() == value.shape() &&
        BytesOfValue(other) == BytesOfValue(value)) {
      return entry->second;
    }
  }
  const Edge added = rewriter.Parameter(name, value);
  by_hash_.emplace(hash, added);
  return by_address_[value.raw()] = added;
}

Edge GroupedParameters::AddNode(Rewriter& rewriter, const Node& node, Edge data,
                                const std::string& stem, const kernel::GroupedWeights& weights,
                                std::optional<Edge> bias) {
  Node grouped = GroupedFormOf(node, weights, bias.has_value());
  grouped.inputs = {data, Add(rewriter, stem + "_codes", weights.codes)};
  if (bias) grouped.inputs.push_back(*bias);
  grouped.inputs.push_back(Add(rewriter, stem + "_grids", weights.grids));
  return rewriter.Add(std::move(grouped));
}

bool FitsGroups(int64_t block_size, int64_t cols) {
  return block_size >= kernel::kLeastGroup &&
         (block_size % kernel::kLeastGroup == 0 || block_size >= cols);
}

kernel::GroupedWeights ToGroups(const BlockedMatrix& matrix) {
  const int64_t block_size = matrix.block_size % kernel::kLeastGroup == 0 ? matrix.block_size : 32;
  auto group = static_cast<int>(std::gcd<int64_t>(block_size, kernel::kLargestGroup));
  // Short rows would be mostly padding.
  while (group > kernel::kLeastGroup && group / 2 >= matrix.cols) group /= 2;
  const Tensor codes = matrix.codes.As(Layout::kRowMajor);
  const std::vector<float> scales = matrix.scales.ToVector<float>();
  const std::vector<float> zero_points = matrix.zero_points.ToVector<float>();
  // Signed codes move up by half their range, and their zero points with them.
  const bool is_signed = codes.dtype() == DType::kInt8;
  const auto* bytes = static_cast<const uint8_t*>(codes.raw());
  const auto is_nibble = [&](float zero) {
    return is_signed ? zero >= -8 && zero < 8 : zero >= 0 && zero < 16;
  };
  // A zero point that is a code must stay one, or ONNX could not hold it.
  const bool is_narrow = kernel::FitNibbles(bytes, codes.size(), is_signed ? 8 : 0) &&
                         (matrix.zero_points.dtype() == DType::kFloat32 ||
                          std::all_of(zero_points.begin(), zero_points.end(), is_nibble));
  const int bits = is_narrow ? 4 : 8;
  kernel::GroupedRows rows({codes.shape()[0], matrix.cols, bits, group});
  const int offset = is_signed ? rows.shape.middle_code() : 0;
  const int64_t blocks = matrix.scales.shape()[1];
  for (int64_t row = 0, groups = rows.shape.groups(); row < rows.shape.rows; ++row) {
    rows.SetCodes(row, bytes + row * codes.shape()[1], offset);
    for (int64_t index = 0; index < groups; ++index) {
      const int64_t block = row * blocks + index * group / matrix.block_size;
      rows.scales[row * groups + index] = scales[block];
      rows.zero_points[row * groups + index] =
          zero_points[zero_points.size() > 1 ? block : 0] + static_cast<float>(offset);
    }
  }
  return kernel::GroupedWeights::Pack(rows);
}

Graph LowerBlockedWeights(const Graph& graph) {
  const auto is_concerned = [](const Node& node) {
    const auto* linear = node.find_param<LinearParam>();
    return IsGrouped(node) || (linear != nullptr && linear->block_size > 0);
  };
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), is_concerned)) return graph;
  GroupedParameters parameters;
  std::map<Edge, std::optional<kernel::GroupedWeights>> lowered;
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    if (!HasGroupedForm(node) && !IsGrouped(node)) return std::nullopt;
    const Node& source = graph.producer(node.inputs[1]);
    std::optional<kernel::GroupedWeights> weights;
    if (IsGrouped(node)) {
      weights = GroupedWeightsOf(graph, node);
    } else if (const std::optional<BlockedMatrix> matrix = BlockedMatrixOf(graph, source)) {
      std::optional<kernel::GroupedWeights>& packed = lowered[node.inputs[1]];
      if (!packed) packed = AtNode(node, [&] { return ToGroups(*matrix); });
      weights = packed;
    }
    if (!weights) return std::nullopt;
    std::optional<Edge> bias;
    if (AttrOf<FWeights>(node) != nullptr && WeightInfoOf(node).has_bias) {
      bias = rewriter.Map(node.inputs[2]);
    }
    return std::vector{parameters.AddNode(rewriter, node, rewriter.Map(node.inputs[0]),
                                          node.name + "_weight", *weights, bias)};
  });
}

}  // namespace requant
