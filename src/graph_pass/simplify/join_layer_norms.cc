#include "graph_pass/simplify/join_layer_norms.h"

#include "graph/rewrite.h"
#include "graph_pass/analysis/matcher.h"

namespace requant {
namespace {

/// x for x - mean(x).
Matcher::Found Centred(const Matcher& match, Matcher::Found tensor) {
  const Matcher::Found data = match.Input(tensor, "broadcast_sub");
  return data == match.Averaged(match.Input(tensor, "broadcast_sub", 1)) ? data : std::nullopt;
}

}  // namespace

Graph JoinLayerNorms(const Graph& graph) {
  const Matcher match(graph);
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    Edge gamma;
    Edge beta;
    const auto scaled = match.BesideList(Edge{id, 0}, "broadcast_add", beta);
    const auto normal = match.BesideList(scaled, "broadcast_mul", gamma);
    const auto data = Centred(match, match.Input(normal, "broadcast_div"));
    const auto widened = match.Input(match.Input(normal, "broadcast_div", 1), "sqrt");
    const auto squares = match.Averaged(match.Input(widened, "_plus_scalar"));
    if (!data || Centred(match, match.Input(squares, "square")) != data) return std::nullopt;
    return std::vector{rewriter.Call("LayerNorm", graph.nodes[id].name,
                                     rewriter.Map({*data, gamma, beta}),
                                     {{"eps", graph.producer(*widened).attrs.at("scalar")}})};
  });
}

}  // namespace requant
