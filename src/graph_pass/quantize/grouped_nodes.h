#pragma once

// Puts nodes with weights in groups into a graph.

#include <optional>
#include <string>
#include <unordered_map>

#include "graph/rewrite.h"
#include "operator/quantization/grouped.h"

namespace requant {

/// Stores equal weights once, as those of an embedding and of the layer that is tied to it.
class GroupedParameters {
 public:
  /// Adds the grouped form of `node`. The edges are of the new graph, and `stem` names the weights.
  Edge AddNode(Rewriter& rewriter, const Node& node, Edge data, const std::string& stem,
               const kernel::GroupedWeights& weights, std::optional<Edge> bias);

 private:
  Edge Add(Rewriter& rewriter, const std::string& name, const Tensor& value);

  std::unordered_map<const void*, Edge> by_address_;
  std::unordered_multimap<size_t, Edge> by_hash_;
};

/// Codes with a scale and a zero point for each block along the last axis, as ONNX has them.
struct BlockedMatrix {
  Tensor codes;        ///< int8 or uint8, with at least `cols` columns.
  Tensor scales;       ///< For each row and block.
  Tensor zero_points;  ///< Likewise, or one for all. Of any type.
  int64_t cols;
  int64_t block_size;
};

/// Whether groups can stand for blocks of this size.
bool FitsGroups(int64_t block_size, int64_t cols);
/// The same weights, with 4 bits if the codes allow it.
kernel::GroupedWeights ToGroups(const BlockedMatrix& matrix);

/// Has the dense layers and embeddings that dequantize constants in blocks read those as groups.
Graph LowerBlockedWeights(const Graph& graph);

}  // namespace requant
