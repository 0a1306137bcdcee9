#include "quantize/statistics/float_graph.h"

#include <zlib.h>

#include <algorithm>

#include "graph/parameter_values.h"
#include "graph/recurrent_layers.h"
#include "graph/rewrite.h"
#include "graph_pass/passes.h"
#include "kernel/isa.h"
#include "operator/tensor/split.h"
#include "requant/plugin/format.h"

namespace requant {

Graph SimplifiedFloatGraph(const Model& model) {
  kernel::ActiveIsa();  // Throws for a bad REQUANT_ISA, before a sample can be blamed for it.
  for (const Node& node : model.graph().nodes) {
    if (ComputesInIntegers(node)) {
      Fail(ErrorKind::kUnsupported,
           "the model is quantized already: node '{}' is a {}. Quantize the float model instead",
           node.name, node.op->name);
    }
  }
  RequireParameterValues(model.graph());
  return Simplify(model.graph());
}

int64_t FingerprintOf(const Graph& graph) {
  // Statistics are of the nodes that spell attention out, and stored ones count those.
  const auto is_attention = [](const Node& node) { return node.Is("_requant_attention"); };
  if (std::any_of(graph.nodes.begin(), graph.nodes.end(), is_attention))
    return FingerprintOf(SpellOut(graph));
  // Nor does a check of a rank change any result.
  if (std::any_of(graph.nodes.begin(), graph.nodes.end(), IsRankCheck)) {
    return FingerprintOf(Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
      if (!IsRankCheck(graph.nodes[id])) return std::nullopt;
      return std::vector{rewriter.Map(graph.nodes[id].inputs[0])};
    }));
  }
  uLong checksum = 0;
  const auto add = [&](const void* bytes, size_t count) {
    if (count > 0) checksum = crc32_z(checksum, static_cast<const Bytef*>(bytes), count);
  };
  for (const Node& node : graph.nodes) {
    add(node.name.data(), node.name.size());
    if (node.op != nullptr) add(node.op->name.data(), node.op->name.size());
    for (const auto& [key, value] : node.attrs) {
      // It changes no result, and statistics that were stored without it must still fit.
      if (key == kSplitExtentNote) continue;
      add(key.data(), key.size());
      add(value.data(), value.size());
    }
    add(node.inputs.data(), node.inputs.size() * sizeof(Edge));
    if (node.is_constant()) add(node.value.raw(), node.value.bytes());
  }
  return static_cast<int64_t>(checksum);
}

}  // namespace requant
