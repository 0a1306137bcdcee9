// Carries a recipe out. It decides nothing, and learns all about operators from the registry.

#include "graph/node_error.h"
#include "graph_pass/passes.h"
#include "graph_pass/quantized_builder.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op.h"
#include "requant/plugin/op_attrs.h"

namespace requant {
namespace {

class Quantizer {
 public:
  Quantizer(const Graph& graph, const Recipe& recipe) : graph_(graph), recipe_(recipe) {}

  /// Adds the node's quantized form, and returns its results as floats.
  std::vector<Edge> Replace(QuantizedBuilder& builder, int id) const {
    const Node& node = graph_.nodes[id];
    const Node twin = TwinOf<FQuantizedOp>(node);
    const bool takes_range = TakesCalibratedRange(twin);
    std::vector<Operand> results = builder.Replace(id, twin, OperandsFor(builder, node, twin),
                                                   takes_range ? RoundingAttrs({id, 0}) : Attrs());
    for (int index = 0; index < node.num_outputs; ++index) {
      // A layer's sums go to float unrounded. Other nodes may yet take over their requantize.
      const Edge tensor{id, index};
      if (takes_range || recipe_.Of(graph_.TensorName(tensor)).always_rounded) {
        results[index] = AsBytes(builder, tensor);
      }
    }
    return builder.Floats(id, results);
  }

  /// Likewise, with ranges by row. No other node reads such codes.
  std::vector<Edge> ReplaceByRows(QuantizedBuilder& builder, int id) const {
    const Node& node = graph_.nodes[id];
    const Node twin = TwinOf<FByRowsOp>(node);
    std::vector<Edge> outputs =
        AddQuantizedNode(builder.rewriter(), twin, OperandsFor(builder, node, twin));
    if (twin.num_outputs == node.num_outputs) return outputs;
    return builder.Floats(id, {QuantizedEdge::ResultIn(outputs)});
  }

 private:
  template <class Attr>
  static Node TwinOf(const Node& node) {
    const auto* make_twin = AttrOf<Attr>(node);
    const std::optional<Node> twin = make_twin != nullptr ? (*make_twin)(node) : std::nullopt;
    if (!twin) throw NodeError(node, "the recipe quantizes it, but it has no quantized form");
    return *twin;
  }

  Attrs RoundingAttrs(Edge tensor) const {
    if (graph_.producer(tensor).is_parameter) return {{"out_type", "int8"}};
    const std::string name = graph_.TensorName(tensor);
    const bool is_signed = recipe_.Of(name).dtype == DType::kInt8;
    return {{"out_type", is_signed ? "int8" : "uint8"}, {kCalibratesAttr, name}};
  }

  QuantizedEdge AsBytes(QuantizedBuilder& builder, Edge tensor) const {
    const std::optional<QuantizedEdge>& codes = builder.Codes(tensor);
    return codes ? *codes : builder.Rounded(tensor, RoundingAttrs(tensor));
  }

  Operand OperandFor(QuantizedBuilder& builder, const Node& node, const Node& twin,
                     int input) const {
    const Edge tensor = node.inputs[input];
    const QuantizedInput form = QuantizedInputOf(twin, input);
    if (form.stays_float) return builder.rewriter().Map(tensor);
    if (form.by_rows && recipe_.row_nodes.count(node.name) > 0) {
      return builder.RoundedBy("_requant_quantize_rows", tensor, *form.by_rows);
    }
    const std::optional<QuantizedEdge>& sums = builder.Accumulators(tensor);
    if (sums && recipe_.Of(graph_.TensorName(tensor)).dtype == DType::kInt32) return *sums;
    return AsBytes(builder, tensor);
  }

  std::vector<Operand> OperandsFor(QuantizedBuilder& builder, const Node& node,
                                   const Node& twin) const {
    std::vector<Operand> operands;
    operands.reserve(node.inputs.size());
    for (int input = 0; input < static_cast<int>(node.inputs.size()); ++input) {
      operands.push_back(OperandFor(builder, node, twin, input));
    }
    return operands;
  }

  const Graph& graph_;
  const Recipe& recipe_;
};

}  // namespace

Graph QuantizeGraph(const Graph& graph, const Recipe& recipe) {
  const Quantizer quantizer(graph, recipe);
  const Graph quantized =
      RewriteQuantized(graph, [&](QuantizedBuilder& builder, int id) -> Rewriter::Replacement {
        const std::string& name = graph.nodes[id].name;
        if (recipe.row_nodes.count(name) > 0) return quantizer.ReplaceByRows(builder, id);
        if (recipe.int8_nodes.count(name) == 0) return std::nullopt;
        return quantizer.Replace(builder, id);
      });
  return recipe.row_nodes.empty() ? quantized : CoarsenGelu(quantized);
}

}  // namespace requant
