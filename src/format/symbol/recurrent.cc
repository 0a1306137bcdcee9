#include "format/symbol/recurrent.h"

#include <algorithm>
#include <utility>

#include "format/symbol/int8/stock_files.h"
#include "graph/rewrite.h"
#include "graph_pass/passes.h"
#include "graph_pass/quantize/recurrent.h"
#include "requant/plugin/format.h"
#include "requant/plugin/parameter.h"

namespace requant::mxnet {
namespace {

/// Sets the unknown extents of a `_zeros` or its like to 1, and returns their axes.
Shape SettleZeros(Node& node, int64_t unknown) {
  Shape shape;
  const auto text = node.attrs.find("shape");
  const bool fills = node.Is("_zeros") || node.Is("_ones") || node.Is("_full");
  if (!fills || text == node.attrs.end() || !ParseField(text->second, shape)) return {};
  Shape axes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != unknown) continue;
    axes.push_back(axis);
    shape[axis] = 1;
  }
  text->second = FieldText(shape);
  node = Node::Call(node.op->name, node.name, node.attrs);
  return axes;
}

}  // namespace

void MarkQuantizedRnns(Symbol& symbol) {
  std::vector<int> ids;
  for (int id = 0; id < static_cast<int>(symbol.nodes.size()); ++id) {
    SymbolNode& node = symbol.nodes[id];
    if (node.op != "_contrib_quantized_rnn") continue;
    const SymbolNode* quantizer =
        node.inputs.size() > 2 ? &symbol.nodes[node.inputs[0].node] : nullptr;
    if (quantizer == nullptr || quantizer->op != "_contrib_quantize_asym" ||
        quantizer->inputs.size() != 1) {
      Fail("node '{}' ({}): its data must come straight from a _contrib_quantize_asym", node.name,
           node.op);
    }
    node.op = "RNN";
    node.inputs[0] = quantizer->inputs[0];
    node.inputs.resize(node.inputs.size() - 2);
    node.attrs.erase("quantized");
    ids.push_back(id);
  }
  NoteInt8Nodes(symbol, ids);
}

Graph QuantizeMarkedRnns(Graph graph, const std::set<std::string>& int8_nodes) {
  std::map<std::string, NodeRecipe> marked;
  for (const Node& node : graph.nodes) {
    if (node.Is("RNN") && int8_nodes.count(node.name) != 0) {
      marked[node.name].scheme = Scheme::kPerRow;
    }
  }
  if (marked.empty()) return graph;
  // MXNet's weights use all 127 steps, and ours are to be no coarser.
  return QuantizeRecurrent(FoldConstants(graph), marked, /*pair_bounded=*/false);
}

Graph SettleFirstStates(Graph graph, bool numpy_shapes) {
  // For what follows from such states and from parameters alone, the axes that stand for a batch.
  std::vector<Shape> open_axes;
  open_axes.reserve(graph.size());
  for (Node& node : graph.nodes) open_axes.push_back(SettleZeros(node, numpy_shapes ? -1 : 0));
  std::vector<bool> reads_data(graph.size());
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    const auto data = std::find_if(node.inputs.begin(), node.inputs.end(),
                                   [&](Edge input) { return reads_data[input.node]; });
    reads_data[id] = node.is_input() || data != node.inputs.end();
    if (!node.subgraphs.empty()) return std::nullopt;
    Node settled = node;
    for (Edge& input : settled.inputs) {
      const Shape& axes = open_axes[input.node];
      input = rewriter.Map(input);
      if (axes.rank() == 0) continue;
      if (!reads_data[id]) {
        open_axes[id] = axes;
        continue;
      }
      input =
          rewriter.Call("broadcast_like", node.name + "_first_state", {input, rewriter.Map(*data)},
                        {{"lhs_axes", FieldText(axes)}, {"rhs_axes", FieldText(axes)}});
    }
    return rewriter.AddAll(std::move(settled));
  });
}

}  // namespace requant::mxnet
