// Finds the chains
//
//   float layer     [-> add]                              [-> clamp]
//   quantized layer  -> calibrated add or requantize      [-> clamp]
//   quantized layer  -> dequantize
//
// in which each result is read only by the next node, and makes one node of each.

#include <algorithm>
#include <map>

#include "graph/node_error.h"
#include "graph/rewrite.h"
#include "graph_pass/passes.h"
#include "graph_pass/quantize/quantized_edge.h"
#include "operator/quantization/output_param.h"

namespace requant {
namespace {

/// The edges of one term of an add, with its range if it has one.
std::vector<Edge> TermOf(const Node& add, int side) {
  return IsQuantized(add) ? QuantizedOperand(add, side).edges() : std::vector{add.inputs[side]};
}

class Chain {
 public:
  Chain(const Graph& graph, const Readers& readers, int layer)
      : graph_(graph),
        readers_(readers),
        layer_(layer),
        last_(layer),
        attrs_(graph.nodes[layer].attrs),
        inputs_(graph.nodes[layer].inputs) {}

  /// `taken` marks the adds that other chains have. Returns whether there is a chain.
  bool Grow(std::vector<bool>& taken) {
    const bool quantized = IsQuantized(graph_.nodes[layer_]);
    if (const Node* next = Next();
        next != nullptr && !taken[*readers_.Sole({last_, 0})] && TakeAdd(*next, quantized)) {
      taken[last_] = true;
    } else if (quantized) {
      if (next == nullptr || !TakeConversion(*next)) return false;
      if (!IsQuantized(*next)) return true;
    }
    if (const Node* next = Next()) TakeClamp(*next, quantized);
    return last_ != layer_;
  }

  int last() const { return last_; }

  std::vector<Edge> Emit(Rewriter& rewriter) const {
    const Node& layer = graph_.nodes[layer_];
    return rewriter.AddAll(
        Node::Call(*AttrOf<FFusedOp>(layer), layer.name, attrs_, rewriter.Map(inputs_)));
  }

 private:
  std::vector<Edge> Results() const {
    std::vector<Edge> edges;
    edges.reserve(graph_.nodes[last_].num_outputs);
    for (int index = 0; index < graph_.nodes[last_].num_outputs; ++index) {
      edges.push_back({last_, index});
    }
    return edges;
  }

  /// The node that alone reads all the results so far, each once.
  const Node* Next() const {
    const std::optional<int> reader = readers_.Sole({last_, 0});
    const std::vector<Edge> results = Results();
    const auto reads = [&](Edge edge) { return readers_.Sole(edge) == reader; };
    return reader && std::all_of(results.begin(), results.end(), reads) ? &graph_.nodes[*reader]
                                                                        : nullptr;
  }

  bool Advance() {
    last_ = *readers_.Sole({last_, 0});
    return true;
  }

  /// Takes over how `node` rounds, if it is calibrated.
  bool TakeRounding(const Node& node, DType automatic) {
    const std::optional<Range> range = AtNode(node, [&] { return CalibratedRange(node); });
    if (!range) return false;
    attrs_["min_calib_range"] = FieldText(range->min);
    attrs_["max_calib_range"] = FieldText(range->max);
    attrs_["out_type"] = ToString(OutputAttrsOf(node).TypeOr(automatic));
    return true;
  }

  bool TakeAdd(const Node& add, bool quantized) {
    if (!IsAdd(add) || IsQuantized(add) != quantized) return false;
    const int side = add.inputs[0] == Edge{last_, 0} ? 0 : 1;
    if (TermOf(add, side) != Results() || (quantized && !TakeRounding(add, DType::kInt8))) {
      return false;
    }
    const std::vector<Edge> residual = TermOf(add, 1 - side);
    inputs_.insert(inputs_.end(), residual.begin(), residual.end());
    attrs_["with_sum"] = "True";
    return Advance();
  }

  bool TakeConversion(const Node& node) {
    if (node.inputs != Results()) return false;
    if (node.Is("_contrib_dequantize")) {
      attrs_["enable_float_output"] = "True";
      return Advance();
    }
    return node.Is("_contrib_requantize") &&
           TakeRounding(node, AtNode(node, [&] { return OutputAttrsOf(node).Type(); })) &&
           Advance();
  }

  void TakeClamp(const Node& node, bool quantized) {
    if (IsQuantized(node) != quantized || node.inputs != Results()) return;
    if (const std::optional<Bounds> bounds = ClampOf(node)) {
      attrs_["clamp_min"] = FieldText(bounds->lower);
      attrs_["clamp_max"] = FieldText(bounds->upper);
      Advance();
    }
  }

  const Graph& graph_;
  const Readers& readers_;
  int layer_;
  int last_;
  Attrs attrs_;
  std::vector<Edge> inputs_;
};

}  // namespace

Graph Fuse(const Graph& graph, bool float_layers_too) {
  const Readers readers(graph);
  std::vector<bool> taken(graph.size());
  std::map<int, Chain> chains;
  // Of two layers that meet in an add, the later takes it.
  for (int id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    if (AttrOf<FWeights>(node) == nullptr || AttrOf<FFusedOp>(node) == nullptr) continue;
    if (!float_layers_too && !IsQuantized(node)) continue;
    Chain chain(graph, readers, id);
    if (chain.Grow(taken)) chains.emplace(chain.last(), chain);
  }
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const auto found = chains.find(id);
    if (found == chains.end()) return std::nullopt;
    return found->second.Emit(rewriter);
  });
}

}  // namespace requant
