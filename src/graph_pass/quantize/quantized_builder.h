#pragma once

// Turns float nodes into quantized ones, and converts each tensor once however many read it.

#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "graph/rewrite.h"
#include "graph_pass/quantize/quantized_edge.h"

namespace requant {

/// The same tensor in the graph that `rewriter` is making.
inline QuantizedEdge Mapped(const Rewriter& rewriter, const QuantizedEdge& old_codes) {
  return {rewriter.Map(old_codes.data), rewriter.Map(old_codes.min), rewriter.Map(old_codes.max)};
}

/// Adds `node`, with `attrs` over its own, reading `operands`. Returns all its outputs.
std::vector<Edge> AddQuantizedNode(Rewriter& rewriter, const Node& node,
                                   const std::vector<Operand>& operands, Attrs attrs = {});

/// Knows the forms that each float tensor of an old graph has in the new one. Every `tensor` is an
/// edge of the old graph, and every other edge one of the new.
class QuantizedBuilder {
 public:
  QuantizedBuilder(const Graph& old_graph, Rewriter& rewriter)
      : graph_(old_graph), rewriter_(rewriter), forms_(old_graph) {}

  Rewriter& rewriter() const { return rewriter_; }

  /// The codes that stand for a tensor exactly, such as those that its node gave.
  const std::optional<QuantizedEdge>& Codes(Edge tensor) const { return forms_[tensor].codes; }
  void SetCodes(Edge tensor, const QuantizedEdge& codes) { forms_[tensor].codes = codes; }
  /// Likewise its int32 accumulators, which are not yet rounded.
  const std::optional<QuantizedEdge>& Accumulators(Edge tensor) const {
    return forms_[tensor].accumulators;
  }
  void SetAccumulators(Edge tensor, const QuantizedEdge& sums) {
    forms_[tensor].accumulators = sums;
  }

  /// The tensor rounded with one range: from its accumulators or codes if it has any, and else from
  /// its floats. `rounding` is as for AddQuantize.
  QuantizedEdge Rounded(Edge tensor, const Attrs& rounding);
  /// Its floats rounded by the operator `quantizer`, such as the one with a range for each row.
  QuantizedEdge RoundedBy(const std::string& quantizer, Edge tensor, const Attrs& attrs);

  /// Adds `quantized` in place of the old node `id`, as AddQuantizedNode does, and notes its
  /// results as that node's codes or accumulators. Returns them, as plain edges if it gives floats.
  std::vector<Operand> Replace(int id, const Node& quantized, const std::vector<Operand>& operands,
                               Attrs attrs = {});
  /// The floats for results of the old node `id`. Those that nothing reads are dropped in the end.
  std::vector<Edge> Floats(int id, const std::vector<Operand>& results);

 private:
  struct Forms {
    std::optional<QuantizedEdge> codes;
    std::optional<QuantizedEdge> accumulators;
    std::map<Attrs, QuantizedEdge> rounded;
    std::map<std::pair<std::string, Attrs>, QuantizedEdge> rounded_by;
  };

  const Graph& graph_;
  Rewriter& rewriter_;
  EdgeMap<Forms> forms_;
};

/// Rewrite, with a builder. The rule gives a replaced node's results as floats.
Graph RewriteQuantized(const Graph& graph,
                       const std::function<Rewriter::Replacement(QuantizedBuilder&, int)>& rule);

}  // namespace requant
