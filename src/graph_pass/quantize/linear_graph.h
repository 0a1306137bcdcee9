#pragma once

// What LowerLinearQuantization needs to know of a graph with ONNX's QuantizeLinear and
// DequantizeLinear.

#include <optional>
#include <tuple>
#include <vector>

#include "graph/edge_map.h"
#include "requant/plugin/graph.h"

namespace requant {

inline constexpr const char* kQuantizeLinear = "_requant_quantize_linear";
inline constexpr const char* kDequantizeLinear = "_requant_dequantize_linear";

/// The scale and zero point of uint8 codes. Those of int8 are moved up by 128, which is exact.
struct Grid {
  float scale;
  int32_t zero_point;

  bool operator==(const Grid& other) const {
    return scale == other.scale && zero_point == other.zero_point;
  }
  bool operator<(const Grid& other) const {
    return std::tie(scale, zero_point) < std::tie(other.scale, other.zero_point);
  }
};

/// A layer's weight, as int8 codes without a zero point.
struct SignedWeight {
  /// Their sum is the weight. There are several where the file's zero point is off centre.
  std::vector<Tensor> parts;
  Tensor min;
  Tensor max;
};

/// The node's quantized form, without inputs.
std::optional<Node> MakeQuantizedForm(const Node& node);

class LinearGraph {
 public:
  explicit LinearGraph(const Graph& graph);

  DType dtype(Edge edge) const { return types_[edge]; }
  bool IsConstant(Edge edge) const;
  Tensor Constant(Edge edge) const;

  /// Of a node of either operator, if it has one constant scale and 8-bit codes.
  std::optional<Grid> GridOf(const Node& linear) const;
  /// The grid to which all who read a tensor round it, at once or after clamping or moving it.
  std::optional<Grid> Destination(Edge edge) const { return destinations_[edge]; }
  /// Nothing unless the weight is constant 8-bit codes, with one scale or one for each output.
  std::optional<SignedWeight> WeightOf(const Node& layer) const;

 private:
  std::optional<Grid> WantedBy(int reader, int input) const;

  const Graph& graph_;
  EdgeMap<DType> types_;
  /// The longest way from a node to the parameters, if it reads nothing else.
  std::vector<int> depths_;
  EdgeMap<std::optional<Grid>> destinations_;
};

}  // namespace requant
