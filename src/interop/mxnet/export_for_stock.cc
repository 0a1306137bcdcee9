// Writes a quantized graph with the operators that stock MXNet 1.9.1 gets right. What it cannot do
// on codes, it does in float. docs/mxnet.md lists the defects that this steers round.

#include "interop/mxnet/export_for_stock.h"

#include <unordered_map>

#include "format/file/text.h"
#include "format/symbol/int8/stock_files.h"
#include "format/symbol/stock_operators.h"
#include "graph/node_error.h"
#include "graph/rewrite.h"
#include "graph_pass/passes.h"
#include "interop/mxnet/stock_layers.h"
#include "operator/elementwise/elementwise.h"
#include "operator/nn/layer.h"
#include "operator/quantization/grouped.h"
#include "operator/quantization/layer_sums.h"
#include "operator/quantization/output_param.h"

namespace requant::mxnet {
namespace {

constexpr const char* kRemedy = "Quantize this model for another target";

/// The type and the range to which a node rounds.
Value RoundingOf(const Node& node) {
  const std::optional<Range> range = CalibratedRange(node);
  return {node.name, {}, {}, range ? OutputAttrsOf(node).Type() : DType::kInt8, range};
}

/// The slope, if the node is the table of a leaky ReLU.
std::optional<float> LeakySlope(const Node& node) {
  if (!node.Is("_requant_quantized_table")) return std::nullopt;
  const kernel::Function function = FunctionOf(node);
  const std::optional<kernel::Unary>& first = function.steps()[0].unary;
  if (function.steps().size() > 1 || !first || first->name() != "leaky") return std::nullopt;
  return first->alpha();
}

class Exporter {
 public:
  explicit Exporter(const Graph& graph)
      : graph_(graph), readers_(graph), plain_(ExportGraph(graph)), file_(plain_) {}

  ExportedGraph Run() && {
    std::unordered_map<std::string, int> ids;
    for (int id = 0; id < graph_.size(); ++id) ids[graph_.nodes[id].name] = id;
    for (SymbolNode source : plain_.symbol.nodes) {
      const auto id = ids.find(source.name);  // A label is in the symbol alone.
      if (id != ids.end() && IsQuantizedOrOurs(graph_.nodes[id->second])) {
        results_.push_back(AtNode(graph_.nodes[id->second], [&] { return Translate(id->second); }));
      } else {
        for (Edge& input : source.inputs) input = Real(input);
        results_.push_back({source.name, file_.Add(source)});
      }
      if (id != ids.end()) places_.push_back(static_cast<int>(results_.size()) - 1);
    }
    std::vector<Edge> heads;
    heads.reserve(graph_.outputs.size());
    for (const Output& output : graph_.outputs) heads.push_back(Head(output));
    return std::move(file_).Finish(heads);
  }

 private:
  /// Takes an edge of the plain symbol.
  Edge Real(Edge edge) {
    const Edge first = file_.Real(results_[edge.node]);
    return {first.node, first.index + edge.index};
  }

  /// MXNet names an output after its node.
  Edge Head(const Output& output) {
    const Edge real = Real({places_[output.edge.node], output.edge.index});
    const bool keeps_name = !IsQuantizedOrOurs(graph_.producer(output.edge)) &&
                            graph_.TensorName(output.edge) == output.name;
    return keeps_name ? real : file_.Add({"_copy", WithoutEnd(output.name, "_output"), {}, {real}});
  }

  Quantized Constant(const Node& node, int operand) const {
    const QuantizedEdge codes = QuantizedOperand(node, operand);
    return {graph_.producer(codes.data).value, graph_.producer(codes.min).value,
            graph_.producer(codes.max).value};
  }

  Value& ValueOf(const Node& node, int operand) {
    Value& value = results_[places_[QuantizedOperand(node, operand).data.node]];
    const Quantized constant = Constant(node, operand);
    if (constant.data.has_data() && !value.range) {
      value.real = file_.Parameter(value.name + "_real", RealValues(constant));
      value.range = constant.range();
    }
    return value;
  }

  Value Translate(int id) {
    const Node& node = graph_.nodes[id];
    if (IsGrouped(node)) Fail("stock MXNet has no weights in groups. {}", kRemedy);
    if (AttrOf<FWeights>(node) != nullptr && IsQuantized(node)) return Layer(id);
    if (joined_.count(id) != 0) return ValueOf(node, 0);
    if (const std::optional<float> slope = LeakySlope(node)) {
      return Rounded(node, file_.Add(LeakyRelu(node.name, file_.Real(ValueOf(node, 0)), *slope)));
    }
    if (node.Is("_contrib_dequantize")) return {node.name, file_.Real(ValueOf(node, 0))};
    if (node.Is("_contrib_quantize_v2")) {
      return Rounded(node, Real({places_[node.inputs[0].node], node.inputs[0].index}));
    }
    if (node.Is("_contrib_requantize")) return Rounded(node, file_.Real(ValueOf(node, 0)));
    if (node.Is("_contrib_quantized_elemwise_add")) {
      const std::vector terms{file_.Real(ValueOf(node, 0)), file_.Real(ValueOf(node, 1))};
      return Rounded(node, file_.Add({"elemwise_add", node.name, {}, terms}));
    }
    if (node.Is("_contrib_quantized_concat")) return Concat(node);
    if (node.Is("_contrib_quantized_pooling") || node.Is("_contrib_quantized_flatten")) {
      Value& data = ValueOf(node, 0);
      const Edge codes =
          file_.Call(node.op->name, node.name, file_.Codes(data).edges(), node.attrs);
      return {node.name, {}, QuantizedEdge::ResultAt(codes), data.type, data.range};
    }
    if (const std::optional<Bounds> bounds = ClampOf(node); bounds && IsQuantized(node)) {
      return file_.Clamped(ValueOf(node, 0), *bounds);
    }
    Fail("stock MXNet has no such operator. {}", kRemedy);
  }

  static Value Rounded(const Node& node, Edge real) {
    Value value = RoundingOf(node);
    value.real = real;
    return value;
  }

  Value Concat(const Node& node) {
    std::vector<Operand> parts = OperandsOf(node);
    Value joined{node.name, {}, {}, DType::kUint8, Range{}};
    for (int index = 0; index < static_cast<int>(parts.size()); ++index) {
      Value& part = ValueOf(node, index);
      parts[index] = file_.Codes(part);
      if (part.type == DType::kInt8) joined.type = DType::kInt8;
      if (!part.range) joined.range.reset();
      if (joined.range) joined.range->max = std::max(joined.range->max, part.range->magnitude());
    }
    joined.codes =
        QuantizedEdge::ResultAt(file_.Call(node.op->name, node.name, InputsFor(parts), node.attrs));
    return joined;
  }

  Value Layer(int id) {
    const Node& node = graph_.nodes[id];
    const bool has_bias = WeightInfoOf(node).has_bias;
    LayerCall call{node, ValueOf(node, 0), Constant(node, 1), {}, nullptr, RoundingOf(node)};
    if (has_bias) call.bias = RealValues(Constant(node, 2));
    if (HasResidual(node)) call.residual = &ValueOf(node, has_bias ? 3 : 2);
    if (!LayerOf(node).channels_last) return AddFullyConnected(file_, call);

    const std::optional<int> reader = readers_.Sole({id, 0});
    const bool may_join = reader && call.out.range && call.out.type == DType::kInt8;
    const auto slope = may_join ? LeakySlope(graph_.nodes[*reader]) : std::nullopt;
    if (slope) {
      call.out.range = CalibratedRange(graph_.nodes[*reader]);
      joined_.insert(*reader);
    }
    return AddConvolution(file_, call, slope);
  }

  const Graph& graph_;
  Readers readers_;
  ExportedGraph plain_;
  StockBuilder file_;
  std::vector<Value> results_;  ///< For each node of the plain symbol.
  std::vector<int> places_;     ///< Where each node of the graph stands there.
  std::set<int> joined_;        ///< The activations that a convolution has taken in.
};

}  // namespace

ExportedGraph ExportForStock(const Graph& graph) {
  RequireStockCanRun(graph);
  const Graph fused = Fuse(graph, /*float_layers_too=*/false);
  return Exporter(fused).Run();
}

}  // namespace requant::mxnet
