#include "graph/rewrite.h"
#include "graph_pass/passes.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op.h"
#include "requant/plugin/op_attrs.h"

namespace requant {

Graph SetCalibrationTable(const Graph& graph, const Recipe& recipe) {
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    Attrs attrs = node.attrs;
    const auto tag = attrs.extract(kCalibratesAttr);
    if (!tag) return std::nullopt;
    std::vector<Edge> inputs = rewriter.Map(node.inputs);
    if (const std::optional<Range> range = recipe.Of(tag.mapped()).range) {
      // An add that has the range rounds to it by itself, and once.
      if (node.Is("_contrib_requantize") && TakesCalibratedRange(graph.producer(node.inputs[0]))) {
        return inputs;
      }
      attrs["min_calib_range"] = Format("{}", range->min);
      attrs["max_calib_range"] = Format("{}", range->max);
    }
    return rewriter.AddAll(Node::Call(node.op->name, node.name, attrs, inputs));
  });
}

}  // namespace requant
