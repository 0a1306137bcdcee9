// Finds the chains
//
//   quantized layer that gives floats  [-> function]  [[-> factors by channel] -> calibrated
//   quantizer]
//
// in which each result is read only by the next node, and makes one node of each.

#include <algorithm>
#include <cmath>
#include <map>

#include "graph/node_error.h"
#include "graph/rewrite.h"
#include "graph_pass/passes.h"
#include "operator/elementwise/elementwise.h"
#include "operator/nn/batch_norm.h"
#include "operator/nn/layer.h"
#include "operator/quantization/layer_tail.h"
#include "operator/quantization/output_param.h"

namespace requant {
namespace {

struct LayerWithTail {
  int layer;
  int last;
  Attrs attrs;
};

/// The factors of a batch norm that only scales the channels. Empty for any other node.
std::vector<float> GainsOf(const Graph& graph, const Node& node) {
  const std::optional<ChannelAffine> affine = ConstantAffineOf(graph, node);
  if (!affine || BatchNormAxis(node) != 1) return {};
  const auto& [gains, shifts] = *affine;
  const bool only_scales =
      std::all_of(shifts.begin(), shifts.end(), [](float shift) { return shift == 0; }) &&
      std::all_of(gains.begin(), gains.end(), [](float gain) { return std::isnormal(gain); });
  return only_scales ? gains : std::vector<float>();
}

LayerWithTail TailOf(const Graph& graph, const Readers& readers, int layer) {
  LayerWithTail chain{layer, layer, graph.nodes[layer].attrs};
  std::optional<int> next = readers.Sole({layer, 0});
  if (!next) return chain;
  if (const auto function = FunctionIfAny(graph.nodes[*next])) {
    chain.attrs["then"] = function->ToString();
    chain.last = *next;
    next = readers.Sole({*next, 0});
  }
  const std::vector<float> gains = next && LayerOf(graph.nodes[layer]).channels_last
                                       ? GainsOf(graph, graph.nodes[*next])
                                       : std::vector<float>();
  if (!gains.empty()) next = readers.Sole({*next, 0});
  if (!next || !graph.nodes[*next].Is("_contrib_quantize_v2")) return chain;
  const Node& quantizer = graph.nodes[*next];
  if (const auto range = AtNode(quantizer, [&] { return CalibratedRange(quantizer); })) {
    if (!gains.empty()) chain.attrs["then_gains"] = FieldText(gains);
    chain.attrs["then_type"] = ToString(OutputAttrsOf(quantizer).Type());
    chain.attrs["then_min"] = FieldText(range->min);
    chain.attrs["then_max"] = FieldText(range->max);
    chain.last = *next;
  }
  return chain;
}

}  // namespace

Graph FuseTails(const Graph& graph) {
  const Readers readers(graph);
  std::map<int, LayerWithTail> by_last;
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    const auto* tail = node.find_param<TailParam>();
    if (tail == nullptr || node.num_outputs != 1 || !tail->then.empty() || HasResidual(node))
      continue;
    LayerWithTail chain = TailOf(graph, readers, id);
    if (chain.last != id) by_last.emplace(chain.last, std::move(chain));
  }
  if (by_last.empty()) return graph;
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const auto found = by_last.find(id);
    if (found == by_last.end()) return std::nullopt;
    const Node& layer = graph.nodes[found->second.layer];
    return rewriter.AddAll(
        Node::Call(layer.op->name, layer.name, found->second.attrs, rewriter.Map(layer.inputs)));
  });
}

}  // namespace requant
