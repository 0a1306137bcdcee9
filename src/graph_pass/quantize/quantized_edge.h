#pragma once

// A quantized tensor as passes see it. Operators and files take all the data and then all the
// ranges, as in MXNet, and only these functions know that order.

#include <string>
#include <variant>
#include <vector>

#include "requant/plugin/graph.h"

namespace requant {

struct QuantizedEdge {
  Edge data;
  Edge min;
  Edge max;

  /// The result of a node whose three outputs start with `data`.
  static QuantizedEdge ResultAt(Edge data) { return {data, {data.node, 1}, {data.node, 2}}; }
  /// One result among all the outputs of a quantized node.
  static QuantizedEdge ResultIn(const std::vector<Edge>& outputs, int index = 0) {
    return {outputs[index], outputs[outputs.size() - 2], outputs.back()};
  }

  std::vector<Edge> edges() const { return {data, min, max}; }
  bool operator==(const QuantizedEdge& other) const {
    return data == other.data && min == other.min && max == other.max;
  }
  bool operator!=(const QuantizedEdge& other) const { return !(*this == other); }
};

/// What a quantized node takes in place of one input of its float form.
using Operand = std::variant<Edge, QuantizedEdge>;

/// The inputs of a quantized node with these operands.
std::vector<Edge> InputsFor(const std::vector<Operand>& operands);
/// The reverse, for a node that reads quantized data. A fused layer's residual is its last operand.
std::vector<Operand> OperandsOf(const Node& node);
/// One of those, which must be quantized.
QuantizedEdge QuantizedOperand(const Node& node, int index);

// The conversions. `graph` is whatever has GraphBuilder's Call. `rounding` holds `out_type`, and
// the calibrated range if there is one.

template <class Builder>
QuantizedEdge AddQuantize(Builder& graph, const std::string& stem, Edge real,
                          const Attrs& rounding) {
  return QuantizedEdge::ResultAt(
      graph.Call("_contrib_quantize_v2", stem + "_quantize", {real}, rounding));
}

template <class Builder>
QuantizedEdge AddRequantize(Builder& graph, const std::string& stem, const QuantizedEdge& codes,
                            const Attrs& rounding) {
  return QuantizedEdge::ResultAt(
      graph.Call("_contrib_requantize", stem + "_requantize", codes.edges(), rounding));
}

template <class Builder>
Edge AddDequantize(Builder& graph, const std::string& stem, const QuantizedEdge& codes) {
  return graph.Call("_contrib_dequantize", stem + "_dequantize", codes.edges(), {});
}

/// Adds constant codes as the parameter `name`, and their range beside it.
QuantizedEdge AddQuantizedParameter(GraphBuilder& graph, const std::string& name,
                                    const Tensor& codes, const Tensor& min, const Tensor& max);

}  // namespace requant
