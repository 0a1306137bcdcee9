// Carries a recipe out. It decides nothing, and learns all about operators from the registry.

#include "graph_pass/passes.h"
#include "graph_pass/quantize/quantized_builder.h"
#include "operator/quantization/quantized_layer.h"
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
    const Node quantized = FormOf(node);
    const bool takes_range = TakesCalibratedRange(quantized);
    std::vector<Operand> results =
        builder.Replace(id, quantized, OperandsFor(builder, node, quantized),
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

  /// Likewise for the schemes that start from floats, and whose codes no other node reads.
  std::vector<Edge> ReplaceAlone(QuantizedBuilder& builder, int id) const {
    const Node& node = graph_.nodes[id];
    const Node quantized = FormOf(node);
    std::vector<Edge> outputs =
        AddQuantizedNode(builder.rewriter(), quantized, OperandsFor(builder, node, quantized));
    if (quantized.num_outputs == node.num_outputs) return outputs;
    return builder.Floats(id, {QuantizedEdge::ResultIn(outputs)});
  }

 private:
  Node FormOf(const Node& node) const {
    const std::optional<Node> quantized = QuantizedFormOf(node, recipe_.SchemeOf(node.name));
    if (!quantized) {
      Fail(ErrorKind::kInvalidOption,
           "node '{}' ({}) has no form that is {}. Give it another scheme", node.name,
           node.op->name, ToString(recipe_.SchemeOf(node.name)));
    }
    return *quantized;
  }

  Attrs RoundingAttrs(Edge tensor) const {
    if (graph_.producer(tensor).is_parameter) return {{"out_type", "int8"}};
    const bool is_signed = recipe_.Of(graph_.TensorName(tensor)).dtype == DType::kInt8;
    return {{"out_type", is_signed ? "int8" : "uint8"}};
  }

  QuantizedEdge AsBytes(QuantizedBuilder& builder, Edge tensor) const {
    const std::optional<QuantizedEdge>& codes = builder.Codes(tensor);
    return codes ? *codes : builder.Rounded(tensor, RoundingAttrs(tensor));
  }

  Operand OperandFor(QuantizedBuilder& builder, const Node& node, const Node& quantized,
                     int input) const {
    const Edge tensor = node.inputs[input];
    const QuantizedInput form = QuantizedInputOf(quantized, input);
    if (form.stays_float) return builder.rewriter().Map(tensor);
    if (form.by_rows && recipe_.SchemeOf(node.name) == Scheme::kPerRow) {
      return builder.RoundedBy("_requant_quantize_rows", tensor, *form.by_rows);
    }
    if (input == 0 && recipe_.SchemeOf(node.name) == Scheme::kInt16) {
      return builder.RoundedBy("_contrib_quantize_v2", tensor, {{"out_type", "int16"}});
    }
    const std::optional<QuantizedEdge>& sums = builder.Accumulators(tensor);
    if (sums && recipe_.Of(graph_.TensorName(tensor)).dtype == DType::kInt32) return *sums;
    return AsBytes(builder, tensor);
  }

  std::vector<Operand> OperandsFor(QuantizedBuilder& builder, const Node& node,
                                   const Node& quantized) const {
    std::vector<Operand> operands;
    operands.reserve(node.inputs.size());
    for (int input = 0; input < static_cast<int>(node.inputs.size()); ++input) {
      operands.push_back(OperandFor(builder, node, quantized, input));
    }
    return operands;
  }

  const Graph& graph_;
  const Recipe& recipe_;
};

}  // namespace

std::optional<Node> QuantizedFormOf(const Node& node, Scheme scheme) {
  if (scheme == Scheme::kInt16) return Int16FormOf(node);
  const auto* make =
      scheme == Scheme::kPerTensor ? AttrOf<FQuantizedOp>(node) : AttrOf<FByRowsOp>(node);
  return make != nullptr ? (*make)(node) : std::nullopt;
}

Graph ApplySchemes(const Recipe& recipe) {
  const Graph& graph = recipe.model.graph();
  const Quantizer quantizer(graph, recipe);
  return RewriteQuantized(graph, [&](QuantizedBuilder& builder, int id) -> Rewriter::Replacement {
    const Scheme scheme = recipe.SchemeOf(graph.nodes[id].name);
    if (scheme == Scheme::kFloat || AttrOf<FRecurrentWeights>(graph.nodes[id]) != nullptr ||
        recipe.HasGroups(graph.nodes[id].name)) {
      return std::nullopt;
    }
    return scheme == Scheme::kPerTensor ? quantizer.Replace(builder, id)
                                        : quantizer.ReplaceAlone(builder, id);
  });
}

}  // namespace requant
