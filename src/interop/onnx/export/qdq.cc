#include "interop/onnx/export/qdq.h"

#include "graph/forward.h"
#include "graph/inference/inference.h"
#include "graph/node_error.h"
#include "interop/onnx/export/qdq_layer.h"
#include "interop/onnx/export/translation.h"
#include "operator/quantization/output_param.h"

namespace requant::onnx {
namespace {

class Speller {
 public:
  explicit Speller(const Graph& graph)
      : graph_(graph),
        types_(InferTypes(graph)),
        shapes_(InferOpenShapes(graph)),
        reals_(graph),
        lacks_codes_(graph.size()) {}

  Rewriter::Replacement Replace(Rewriter& rewriter, int id) {
    const Node& node = graph_.nodes[id];
    if (node.Is("_contrib_dequantize")) return {{Real(rewriter, node, QuantizedOperand(node, 0))}};
    if (node.Is("_contrib_requantize"))
      return Round(rewriter, id, {Real(rewriter, node, QuantizedOperand(node, 0))});
    if (node.Is("_contrib_quantize_v2") || node.Is("_contrib_quantize")) {
      return Quantizer(rewriter, id);
    }
    if (node.Is("_contrib_quantized_embedding")) return GatherCodes(rewriter, id);
    if (node.Is("_requant_row_fully_connected") && !IsPlainRowLayer(node))
      return SpellQuantized(rewriter, id, FloatFormOf(node));
    if (IsQuantized(node) && TranslatorOf(node) == nullptr) {
      if (const std::vector<Node> form = FloatFormOf(node); !form.empty())
        return SpellQuantized(rewriter, id, form);
    }
    for (int input = 0; input < static_cast<int>(node.inputs.size()); ++input) {
      const bool goes_by_values = IsQuantized(node) || ReadsOnlyShape(node, input);
      if (!goes_by_values) RequireCodes(node.inputs[input]);
    }
    return std::nullopt;
  }

  void RequireCodes(Edge edge) const {
    if (lacks_codes_[edge.node]) {
      Fail(
          "'{}' is read as 8-bit integers, which QDQ cannot give in a range that comes at run "
          "time. "
          "Dequantize or requantize it first",
          graph_.TensorName({edge.node, 0}));
    }
  }

 private:
  /// Whether it has the form that its own translation keeps in integers.
  bool IsPlainRowLayer(const Node& layer) const {
    if (layer.num_outputs != 1 || FloatFormOf(layer).size() != 1) return false;
    const QuantizedEdge data = QuantizedOperand(layer, 0);
    for (int operand = 1; operand < (WeightInfoOf(layer).has_bias ? 3 : 2); ++operand) {
      for (const Edge part : QuantizedOperand(layer, operand).edges()) {
        if (!graph_.producer(part).is_constant()) return false;
      }
    }
    return graph_.producer(data.data).Is("_requant_quantize_rows") &&
           types_[data.data] == DType::kUint8 && types_[layer.inputs[1]] == DType::kInt8;
  }

  /// The floats for a node's operand.
  Edge Real(Rewriter& rewriter, const Node& node, const Operand& operand) const {
    const auto* codes = std::get_if<QuantizedEdge>(&operand);
    if (codes == nullptr) return rewriter.Map(std::get<Edge>(operand));
    if (const std::optional<Edge>& real = reals_[codes->data]) return *real;
    return AddDequantize(rewriter, node.name, Mapped(rewriter, *codes));
  }

  /// The minimum and maximum of a node's results, if they are known before a run.
  std::optional<RangeEdges> KnownRange(Rewriter& rewriter, int id) const {
    const Node& node = graph_.nodes[id];
    std::vector<Tensor> in;
    for (const Edge input : node.inputs) {
      const Tensor& value = rewriter.producer(rewriter.Map(input)).value;
      const bool is_known = value.has_data() && !lacks_codes_[input.node];
      in.push_back(is_known ? value : Tensor::View(nullptr, types_[input], {1}));
    }
    Shape data{1};
    Shape range = node.Is("_contrib_quantize") && in[1].size() > 1 ? in[1].shape() : Shape{1};
    if (AttrOf<FWeights>(node) != nullptr) {
      // A layer's sums have a range for each channel.
      const std::optional<Shape>& known = shapes_[{id, 1}];
      if (!known || known->has_open_extent() || !shapes_[{id, 0}]) return std::nullopt;
      data = *shapes_[{id, 0}];
      std::replace(data.begin(), data.end(), Shape::kOpen, int64_t{1});
      range = *known;
    }
    std::vector<Tensor> out(node.num_outputs - 2, Tensor::View(nullptr, types_[{id, 0}], data));
    out.insert(out.end(), {Tensor(DType::kFloat32, range), Tensor(DType::kFloat32, range)});
    if (!TryInferRange({node, in, out})) return std::nullopt;
    return RangeEdges{rewriter.Parameter(node.name + "_min", out[out.size() - 2]),
                      rewriter.Parameter(node.name + "_max", out.back())};
  }

  /// A node's outputs, from the floats that it computes.
  std::vector<Edge> Round(Rewriter& rewriter, int id, const std::vector<Edge>& floats) {
    const Node& node = graph_.nodes[id];
    const DType dtype = types_[{id, 0}];
    const auto range = KnownRange(rewriter, id);
    // Where a range that is taken at run time is only handed on, a new one would round again.
    lacks_codes_[id] = !range && !MeasuresRange(node);
    std::vector<Edge> codes;
    QuantizedEdge last{floats[0], floats[0], floats[0]};
    for (const Edge real : floats) {
      if (lacks_codes_[id] || !Is8Bit(dtype)) reals_[{id, static_cast<int>(codes.size())}] = real;
      if (range || Is8Bit(dtype)) last = Quantize(rewriter, node.name, real, dtype, range);
      codes.push_back(last.data);
    }
    codes.insert(codes.end(), {last.min, last.max});
    return codes;
  }

  Rewriter::Replacement Quantizer(Rewriter& rewriter, int id) {
    const Node& node = graph_.nodes[id];
    // Runtimes have no kernels for int16 data, and would only turn it back into floats.
    if (types_[{id, 0}] == DType::kInt16) {
      const Edge floats = rewriter.Map(node.inputs[0]);
      reals_[{id, 0}] = floats;
      lacks_codes_[id] = true;
      return {{floats, floats, floats}};
    }
    const auto range = KnownRange(rewriter, id);
    if (!range) return std::nullopt;
    const Edge data = rewriter.Map(node.inputs[0]);
    if (Is8Bit(types_[node.inputs[0]])) return {{data, range->min, range->max}};
    return Quantize(rewriter, node.name, data, types_[{id, 0}], range).edges();
  }

  /// Runtimes would dequantize the whole table in every run.
  std::vector<Edge> GatherCodes(Rewriter& rewriter, int id) {
    const Node& node = graph_.nodes[id];
    const Edge indices = rewriter.Map(node.inputs[0]);
    const auto gather = [&](const std::string& name, Edge table, const Attrs& attrs) {
      return rewriter.Call("Embedding", name, {indices, table}, attrs);
    };
    const QuantizedEdge table = Mapped(rewriter, QuantizedOperand(node, 1));
    const Edge rows = gather(node.name, table.data, node.attrs);
    if (rewriter.producer(table.min).value.size() == 1) {
      if (std::optional<QuantizedEdge> bytes = AsUnsigned(rewriter, node.name, table)) {
        bytes->data = gather(node.name, bytes->data, node.attrs);
        reals_[{id, 0}] = AddDequantize(rewriter, node.name, *bytes);
      }
      return {rows, table.min, table.max};
    }
    Attrs one_column = node.attrs;
    one_column["output_dim"] = "1";
    return {rows, gather(node.name + "_range", table.min, one_column),
            gather(node.name + "_range", table.max, one_column)};
  }

  /// A clamp changes no code if the range ends within its bounds, as after a calibrated ReLU.
  bool ClampsNothing(const Rewriter& rewriter, const Node& node) const {
    const std::optional<Bounds> bounds = ClampOf(node);
    if (!bounds || reals_[node.inputs[0]]) return false;
    const auto encoding = KnownEncoding(rewriter, Mapped(rewriter, QuantizedOperand(node, 0)),
                                        types_[node.inputs[0]]);
    return encoding && QuantizeValue(bounds->lower, *encoding) == encoding->lowest &&
           QuantizeValue(bounds->upper, *encoding) == encoding->highest;
  }

  std::vector<Edge> SpellQuantized(Rewriter& rewriter, int id, const std::vector<Node>& form) {
    const Node& quantized_op = graph_.nodes[id];
    if (ClampsNothing(rewriter, quantized_op)) return rewriter.Map(quantized_op.inputs);
    Node node = form[0];
    const bool is_layer = AttrOf<FWeights>(quantized_op) != nullptr;
    for (const Operand& operand : OperandsOf(quantized_op)) {
      node.inputs.push_back(Real(rewriter, quantized_op, operand));
      if (is_layer) break;
    }
    const Edge data = quantized_op.inputs[0];
    std::vector<Edge> floats =
        is_layer ? std::vector{AddLayer(rewriter, quantized_op, node, types_[data], shapes_[data])}
                 : rewriter.AddAll(node);
    for (size_t step = 1; step < form.size(); ++step) {
      Node next = form[step];
      next.inputs = floats;
      floats = rewriter.AddAll(next);
    }
    return quantized_op.num_outputs == node.num_outputs ? floats : Round(rewriter, id, floats);
  }

  const Graph& graph_;
  EdgeMap<DType> types_;
  EdgeMap<std::optional<Shape>> shapes_;
  EdgeMap<std::optional<Edge>> reals_;  ///< For codes that their readers take as floats.
  std::vector<bool> lacks_codes_;       ///< By node: only those floats are right.
};

}  // namespace

Graph SpellAsQdq(const Graph& graph) {
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), IsQuantized)) return graph;
  Speller speller(graph);
  Graph spelled = Rewrite(graph, [&](Rewriter& rewriter, int id) {
    return AtNode(graph.nodes[id], [&] { return speller.Replace(rewriter, id); });
  });
  for (const Output& output : graph.outputs) speller.RequireCodes(output.edge);
  return spelled;
}

}  // namespace requant::onnx
