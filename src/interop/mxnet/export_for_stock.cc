// Writes a quantized graph with the operators that stock MXNet 1.9.1 gets right. What it cannot do
// on codes, it does in float. docs/mxnet.md lists the defects that this steers round.

#include <unordered_map>

#include "format/file/text.h"
#include "format/symbol/stock_files.h"
#include "format/symbol/stock_operators.h"
#include "graph/node_error.h"
#include "graph/rewrite.h"
#include "graph_pass/passes.h"
#include "interop/mxnet/stock_layers.h"
#include "operator/elementwise/elementwise.h"
#include "operator/nn/layer.h"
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

  Quantized Constant(const Node& node, int data, int range) const {
    const auto value = [&](int input) -> const Tensor& {
      return graph_.producer(node.inputs[input]).value;
    };
    return {value(data), value(range), value(range + 1)};
  }

  /// The quantized input `data` of a node, whose range starts at the input `range`.
  Value& Operand(const Node& node, int data, int range) {
    Value& value = results_[places_[node.inputs[data].node]];
    const Quantized constant = Constant(node, data, range);
    if (constant.data.has_data() && !value.range) {
      value.real = file_.Parameter(value.name + "_real", RealValues(constant));
      value.range = constant.range();
    }
    return value;
  }

  Value Translate(int id) {
    const Node& node = graph_.nodes[id];
    if (AttrOf<FWeights>(node) != nullptr && IsQuantized(node)) return Layer(id);
    if (joined_.count(id) != 0) return Operand(node, 0, 1);
    if (const std::optional<float> slope = LeakySlope(node)) {
      return Rounded(node,
                     file_.Add(LeakyRelu(node.name, file_.Real(Operand(node, 0, 1)), *slope)));
    }
    if (node.Is("_contrib_dequantize")) return {node.name, file_.Real(Operand(node, 0, 1))};
    if (node.Is("_contrib_quantize_v2")) {
      return Rounded(node, Real({places_[node.inputs[0].node], node.inputs[0].index}));
    }
    if (node.Is("_contrib_requantize")) return Rounded(node, file_.Real(Operand(node, 0, 1)));
    if (node.Is("_contrib_quantized_elemwise_add")) {
      const std::vector terms{file_.Real(Operand(node, 0, 2)), file_.Real(Operand(node, 1, 4))};
      return Rounded(node, file_.Add({"elemwise_add", node.name, {}, terms}));
    }
    if (node.Is("_contrib_quantized_concat")) return Concat(node);
    if (node.Is("_contrib_quantized_pooling") || node.Is("_contrib_quantized_flatten")) {
      Value& data = Operand(node, 0, 1);
      const Edge codes = file_.Add({node.op->name, node.name, node.attrs, file_.Codes(data)});
      return {node.name, {}, codes, data.type, data.range};
    }
    if (const auto* clamp = AttrOf<FClamp>(node); clamp != nullptr && IsQuantized(node)) {
      return file_.Clamped(Operand(node, 0, 1), (*clamp)(node).value());
    }
    Fail("stock MXNet has no such operator. {}", kRemedy);
  }

  static Value Rounded(const Node& node, Edge real) {
    Value value = RoundingOf(node);
    value.real = real;
    return value;
  }

  Value Concat(const Node& node) {
    const int count = static_cast<int>(node.inputs.size()) / 3;
    SymbolNode call{node.op->name, node.name, node.attrs, std::vector<Edge>(count)};
    Value joined{node.name, {}, {}, DType::kUint8, Range{}};
    for (int index = 0; index < count; ++index) {
      Value& part = Operand(node, index, count + 2 * index);
      const std::vector<Edge> codes = file_.Codes(part);
      call.inputs[index] = codes[0];
      call.inputs.insert(call.inputs.end(), codes.begin() + 1, codes.end());
      if (part.type == DType::kInt8) joined.type = DType::kInt8;
      if (!part.range) joined.range.reset();
      if (joined.range) joined.range->max = std::max(joined.range->max, part.range->magnitude());
    }
    joined.codes = file_.Add(std::move(call));
    return joined;
  }

  Value Layer(int id) {
    const Node& node = graph_.nodes[id];
    const LayerPorts ports(node);
    LayerCall call{node,
                   Operand(node, 0, ports.data_range()),
                   Constant(node, 1, ports.weight_range()),
                   {},
                   nullptr,
                   RoundingOf(node)};
    if (ports.has_bias) call.bias = RealValues(Constant(node, 2, ports.bias_range()));
    if (HasResidual(node)) call.residual = &Operand(node, ports.residual(), ports.residual() + 1);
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
