// Makes one node of a batch norm on the last axis, as smoothing leaves it, and the quantizer by
// rows that alone reads it.

#include <algorithm>

#include "graph/rewrite.h"
#include "graph_pass/passes.h"
#include "operator/nn/batch_norm.h"
#include "operator/quantization/quantize_rows.h"

namespace requant {

Graph FuseSmoothing(Graph graph) {
  const auto is_quantizer = [](const Node& node) {
    return node.Is("_requant_quantize_rows") && RoundsLastAxis(node);
  };
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), is_quantizer)) return graph;
  const Readers readers(graph);
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& quantizer = graph.nodes[id];
    if (!is_quantizer(quantizer) || !readers.Sole(quantizer.inputs[0])) return std::nullopt;
    const Node& norm = graph.producer(quantizer.inputs[0]);
    const std::optional<ChannelAffine> affine = ConstantAffineOf(graph, norm);
    if (!affine || BatchNormAxis(norm) != -1) return std::nullopt;
    const Shape shape{static_cast<int64_t>(affine->scale.size())};
    const Edge scale = rewriter.Parameter(norm.name + "_scale", Tensor(shape, affine->scale));
    const Edge shift = rewriter.Parameter(norm.name + "_shift", Tensor(shape, affine->shift));
    return rewriter.AddAll(Node::Call("_requant_fused_quantize_rows", quantizer.name,
                                      quantizer.attrs,
                                      {rewriter.Map(norm.inputs[0]), scale, shift}));
  });
}

}  // namespace requant
