#include "runtime/program.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "core/last_use.h"
#include "graph/node_error.h"
#include "graph/parameter_values.h"
#include "graph/rewrite.h"
#include "graph/subgraphs.h"
#include "graph_pass/fuse/fuse_transformers.h"
#include "graph_pass/passes.h"
#include "graph_pass/quantize/recurrent.h"
#include "kernel/matmul/weight_pages.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op.h"

namespace requant {
namespace {

/// The node may use up the parameters in `last_read` as it packs them.
std::unique_ptr<PreparedOp> PackConstants(const Graph& graph, const Node& node,
                                          const FPrepare::Type& prepare,
                                          const std::vector<Edge>& last_read) {
  const Tensor none;
  std::deque<LastUse> uses;
  for (const Edge edge : node.inputs) {
    const bool is_last = std::count(last_read.begin(), last_read.end(), edge) != 0;
    uses.emplace_back(is_last ? graph.producer(edge).value : none);
  }
  std::vector<Tensor> constants;
  constants.reserve(node.inputs.size());
  for (const Edge edge : node.inputs) constants.push_back(graph.producer(edge).value);

  std::unique_ptr<PreparedOp> prepared = prepare(node, constants);
  for (int input = 0; input < static_cast<int>(uses.size()); ++input) {
    if (uses[input].has_lost_values() && !(prepared && prepared->Absorbs(input))) {
      Fail("its FPrepare has used up input {}, but does not absorb it", input);
    }
  }
  return prepared;
}

size_t ParameterBytes(const Graph& graph) {
  size_t bytes = 0;
  for (const Node& node : graph.nodes) bytes += node.is_constant() ? node.value.bytes() : 0;
  return bytes;
}

}  // namespace

Graph Compile(const Graph& graph, bool fuse) {
  Graph simple = FuseTransformers(SplitRnns(Simplify(graph)), fuse);
  return fuse ? FuseSmoothing(FuseTails(MergeFunctions(FuseRelu(Fuse(simple))))) : simple;
}

Program::Program(Graph compiled) : graph(std::move(compiled)), prepared(graph.size()) {
  NestSubgraphs(graph);  // Its outputs may have been changed in place.
  calls = OutermostCalls(graph);
  const Readers readers(graph);
  std::vector<size_t> absorbed_reads(graph.size());
  RequireParameterValues(graph);
  const kernel::WeightPages pages(ParameterBytes(graph));
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.is_input()) inputs.push_back(id);
    const auto* prepare = AttrOf<FPrepare>(node);
    if (prepare == nullptr) continue;
    std::vector<Edge> last_read;
    for (const Edge edge : node.inputs) {
      if (!readers.IsOutput(edge) && absorbed_reads[edge.node] + 1 == readers.of(edge).size()) {
        last_read.push_back(edge);
      }
    }
    prepared[id] = AtNode(node, [&] { return PackConstants(graph, node, *prepare, last_read); });
    for (size_t input = 0; prepared[id] && input < node.inputs.size(); ++input) {
      const Edge edge = node.inputs[input];
      if (prepared[id]->Absorbs(static_cast<int>(input)) && !readers.IsOutput(edge) &&
          ++absorbed_reads[edge.node] == readers.of(edge).size()) {
        Tensor& value = graph.nodes[edge.node].value;
        if (pages.is_used()) {
          const LastUse last(value);
          LastUse::DoneWith(value, 0, value.bytes());
        }
        value = Tensor::View(nullptr, value.dtype(), value.shape());
      }
    }
  }
}

}  // namespace requant
