#include "graph_pass/quantize/quantized_builder.h"

#include "operator/quantization/output_param.h"

namespace requant {

std::vector<Edge> AddQuantizedNode(Rewriter& rewriter, const Node& node,
                                   const std::vector<Operand>& operands, Attrs attrs) {
  attrs.insert(node.attrs.begin(), node.attrs.end());
  return rewriter.AddAll(
      Node::Call(node.op->name, node.name, std::move(attrs), InputsFor(operands)));
}

QuantizedEdge QuantizedBuilder::Rounded(Edge tensor, const Attrs& rounding) {
  Forms& forms = forms_[tensor];
  const auto [entry, is_new] = forms.rounded.try_emplace(rounding);
  if (is_new) {
    const std::string& stem = graph_.producer(tensor).name;
    const std::optional<QuantizedEdge>& source =
        forms.accumulators ? forms.accumulators : forms.codes;
    entry->second = source ? AddRequantize(rewriter_, stem, *source, rounding)
                           : AddQuantize(rewriter_, stem, rewriter_.Map(tensor), rounding);
  }
  return entry->second;
}

QuantizedEdge QuantizedBuilder::RoundedBy(const std::string& quantizer, Edge tensor,
                                          const Attrs& attrs) {
  const auto [entry, is_new] = forms_[tensor].rounded_by.try_emplace({quantizer, attrs});
  if (is_new) {
    entry->second = QuantizedEdge::ResultAt(rewriter_.Call(
        quantizer, graph_.producer(tensor).name + "_quantize", {rewriter_.Map(tensor)}, attrs));
  }
  return entry->second;
}

std::vector<Operand> QuantizedBuilder::Replace(int id, const Node& quantized,
                                               const std::vector<Operand>& operands, Attrs attrs) {
  const std::vector<Edge> outputs =
      AddQuantizedNode(rewriter_, quantized, operands, std::move(attrs));
  const bool gives_sums =
      HasFlag<FNeedRequantize>(quantized) && !CalibratedRange(rewriter_.producer(outputs[0]));
  const int count = graph_.nodes[id].num_outputs;
  if (static_cast<int>(outputs.size()) == count) return {outputs.begin(), outputs.end()};
  std::vector<Operand> results;
  results.reserve(count);
  for (int index = 0; index < count; ++index) {
    const QuantizedEdge result = QuantizedEdge::ResultIn(outputs, index);
    Forms& forms = forms_[{id, index}];
    (gives_sums ? forms.accumulators : forms.codes) = result;
    results.emplace_back(result);
  }
  return results;
}

std::vector<Edge> QuantizedBuilder::Floats(int id, const std::vector<Operand>& results) {
  std::vector<Edge> floats;
  floats.reserve(results.size());
  for (const Operand& result : results) {
    const auto* codes = std::get_if<QuantizedEdge>(&result);
    floats.push_back(codes != nullptr ? AddDequantize(rewriter_, graph_.nodes[id].name, *codes)
                                      : std::get<Edge>(result));
  }
  return floats;
}

Graph RewriteQuantized(const Graph& graph,
                       const std::function<Rewriter::Replacement(QuantizedBuilder&, int)>& rule) {
  std::optional<QuantizedBuilder> builder;
  return Rewrite(graph, [&](Rewriter& rewriter, int id) {
    if (!builder) builder.emplace(graph, rewriter);
    return rule(*builder, id);
  });
}

}  // namespace requant
