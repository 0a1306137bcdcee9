// Carries a recipe out. It decides nothing, and learns all about operators from the registry.

#include "graph/node_error.h"
#include "graph/rewrite.h"
#include "graph_pass/passes.h"
#include "operator/quantization/by_rows.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op.h"
#include "requant/plugin/op_attrs.h"

namespace requant {
namespace {

/// Data, minimum and maximum, in the new graph.
using Triple = std::vector<Edge>;

class Quantizer {
 public:
  Quantizer(const Graph& graph, const Recipe& recipe)
      : graph_(graph), recipe_(recipe), forms_(graph) {}

  /// Adds the node's twin, and returns its results as floats. Those that nothing reads are dropped.
  std::vector<Edge> Replace(Rewriter& rewriter, int id) {
    const Node& node = graph_.nodes[id];
    Node twin = TwinOf<FQuantizedOp>(node);
    const bool takes_range = Holds<FTakesCalibratedRange>(twin);
    const bool gives_sums = HasFlag<FNeedRequantize>(twin);
    if (takes_range) {
      twin.attrs.merge(RoundingAttrs({id, 0}));
      twin = Node::Call(twin.op->name, twin.name, twin.attrs);
    }
    twin.inputs = InputsOf(rewriter, node, twin);
    const std::vector<Edge> results = rewriter.AddAll(twin);

    std::vector<Edge> floats;
    for (int index = 0; index < node.num_outputs; ++index) {
      const Edge tensor{id, index};
      const Triple own{results[index], results[node.num_outputs], results[node.num_outputs + 1]};
      (gives_sums ? forms_[tensor].sums : forms_[tensor].bytes) = own;
      // A layer's sums go to float unrounded. Other nodes may yet take over their requantize.
      const bool rounds = takes_range || recipe_.Of(graph_.TensorName(tensor)).always_rounded;
      const Triple& source = gives_sums && rounds ? AsBytes(rewriter, tensor) : own;
      floats.push_back(rewriter.Call("_contrib_dequantize", node.name + "_dequantize", source));
    }
    return floats;
  }

  /// Likewise, for the twin with ranges by row.
  std::vector<Edge> ReplaceByRows(Rewriter& rewriter, int id) {
    const Node& node = graph_.nodes[id];
    Node twin = TwinOf<FByRowsOp>(node);
    twin.inputs = InputsOf(rewriter, node, twin);
    std::vector<Edge> results = rewriter.AddAll(twin);
    if (twin.num_outputs == node.num_outputs) return results;
    return {rewriter.Call("_contrib_dequantize", node.name + "_dequantize", results)};
  }

 private:
  /// What exists of a tensor so far, so that it is converted once however many read it.
  struct Forms {
    Triple sums;
    Triple bytes;
    std::map<Attrs, Triple> rows;
  };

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

  const Triple& AsBytes(Rewriter& rewriter, Edge tensor) {
    Forms& forms = forms_[tensor];
    if (forms.bytes.empty()) {
      const std::string& stem = graph_.producer(tensor).name;
      forms.bytes = rewriter.AddAll(forms.sums.empty()
                                        ? Node::Call("_contrib_quantize_v2", stem + "_quantize",
                                                     RoundingAttrs(tensor), {rewriter.Map(tensor)})
                                        : Node::Call("_contrib_requantize", stem + "_requantize",
                                                     RoundingAttrs(tensor), forms.sums));
    }
    return forms.bytes;
  }

  const Triple& FormFor(Rewriter& rewriter, const Node& node, const Node& twin, int input) {
    const Edge tensor = node.inputs[input];
    Forms& forms = forms_[tensor];
    const auto* row_quantizer =
        recipe_.row_nodes.count(node.name) > 0 ? AttrOf<FRowQuantizer>(twin) : nullptr;
    if (const std::optional<Attrs> attrs =
            row_quantizer ? (*row_quantizer)(twin, input) : std::nullopt) {
      Triple& rows = forms.rows[*attrs];
      if (rows.empty()) {
        rows = rewriter.AddAll(Node::Call("_requant_quantize_rows",
                                          graph_.producer(tensor).name + "_quantize", *attrs,
                                          {rewriter.Map(tensor)}));
      }
      return rows;
    }
    const bool unrounded =
        !forms.sums.empty() && recipe_.Of(graph_.TensorName(tensor)).dtype == DType::kInt32;
    return unrounded ? forms.sums : AsBytes(rewriter, tensor);
  }

  std::vector<Edge> InputsOf(Rewriter& rewriter, const Node& node, const Node& twin) {
    std::vector<Edge> data = rewriter.Map(node.inputs);
    std::vector<Edge> ranges;
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      if (Holds<FAvoidQuantizeInput>(twin, static_cast<int>(input))) continue;
      const Triple& triple = FormFor(rewriter, node, twin, static_cast<int>(input));
      data[input] = triple[0];
      ranges.insert(ranges.end(), triple.begin() + 1, triple.end());
    }
    data.insert(data.end(), ranges.begin(), ranges.end());
    return data;
  }

  const Graph& graph_;
  const Recipe& recipe_;
  EdgeMap<Forms> forms_;
};

}  // namespace

Graph QuantizeGraph(const Graph& graph, const Recipe& recipe) {
  Quantizer quantizer(graph, recipe);
  const Graph quantized = Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const std::string& name = graph.nodes[id].name;
    if (recipe.row_nodes.count(name) > 0) return quantizer.ReplaceByRows(rewriter, id);
    if (recipe.int8_nodes.count(name) == 0) return std::nullopt;
    return quantizer.Replace(rewriter, id);
  });
  return recipe.row_nodes.empty() ? quantized : CoarsenGelu(quantized);
}

}  // namespace requant
