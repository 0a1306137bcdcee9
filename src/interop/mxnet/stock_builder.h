#pragma once

// The nodes from which a quantized file for stock MXNet is put together.

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "format/symbol/symbol_graph.h"
#include "graph_pass/quantize/quantized_edge.h"
#include "operator/quantization/ranges.h"

namespace requant::mxnet {

/// MXNet's kernels spread a range over half a step more than ours.
constexpr float kInt8Steps = 127.5F;
constexpr float kUint8Steps = 255.5F;

/// A tensor of the file, in float or as codes. The other form is added when it is first needed.
struct Value {
  std::string name;
  std::optional<Edge> real;
  std::optional<QuantizedEdge> codes = {};
  DType type = DType::kInt8;
  std::optional<Range> range = {};  ///< Without one, MXNet takes it at run time.
};

class StockBuilder {
 public:
  /// Starts without nodes, but with the arrays of `plain`, and keeps clear of its names.
  explicit StockBuilder(const ExportedGraph& plain);

  Edge Add(SymbolNode node) { return result_.symbol.Add(std::move(node)); }
  Edge Call(const std::string& op, const std::string& name, std::vector<Edge> inputs, Attrs attrs) {
    return Add({op, name, std::move(attrs), std::move(inputs)});
  }
  Edge Parameter(const std::string& name, const Tensor& value);
  Edge Real(Value& value);
  QuantizedEdge Codes(Value& value);
  /// The lower bound is zero, or there are no bounds.
  Value Clamped(Value& value, Bounds bounds);

  /// Multiplies by a factor that undoes an error of MXNet's, and that requant so leaves out.
  Edge Correct(Edge real, const std::string& name, float factor);
  /// Adds one of MXNet's fused operators. `body` reads variables that stand for its first inputs.
  Edge Fused(SymbolNode node, Symbol body);

  /// Drops the nodes and arrays that the heads do not need.
  ExportedGraph Finish(const std::vector<Edge>& heads) &&;

 private:
  ExportedGraph result_;
  std::set<std::string> names_;
};

/// The attributes that give MXNet the steps of this value, times `coarser`.
Attrs RangeAttrs(const Value& value, float coarser = 1);

SymbolNode Relu(const std::string& name, Edge data);
SymbolNode LeakyRelu(const std::string& name, Edge data, float slope);

/// The float values of constant codes.
Tensor RealValues(const Quantized& constant);

}  // namespace requant::mxnet
