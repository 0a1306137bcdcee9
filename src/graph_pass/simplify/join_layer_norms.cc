#include "graph_pass/simplify/join_layer_norms.h"

#include "graph/rewrite.h"
#include "requant/plugin/parameter.h"

namespace requant {
namespace {

/// Each step takes the tensor that the one before found, or nothing, and looks behind it.
class Matcher {
 public:
  using Found = std::optional<Edge>;

  explicit Matcher(const Graph& graph) : graph_(graph) {}

  Found Input(Found tensor, const char* op, int input = 0) const {
    if (!tensor || !graph_.producer(*tensor).Is(op)) return std::nullopt;
    return graph_.producer(*tensor).inputs[input];
  }

  /// The one operand of `op`, if the other is a list of constants. That goes to `list`.
  Found BesideList(Found tensor, const char* op, Edge& list) const {
    for (const int side : {0, 1}) {
      const Found operand = Input(tensor, op, side);
      if (!operand) break;
      const Tensor& value = graph_.producer(*operand).value;
      if (value.has_data() && value.shape().rank() == 1 && value.size() > 1) {
        list = *operand;
        return Input(tensor, op, 1 - side);
      }
    }
    return std::nullopt;
  }

  /// x for the mean of x along its last axis.
  Found Averaged(Found tensor) const {
    const Found data = Input(tensor, "mean");
    if (!data) return std::nullopt;
    Attrs attrs = graph_.producer(*tensor).attrs;
    std::optional<Shape> axes;
    std::optional<bool> keeps_axes;
    const bool fits = attrs.size() == 2 && ParseField(attrs["axis"], axes) && axes == Shape{-1} &&
                      ParseField(attrs["keepdims"], keeps_axes) && keeps_axes == true;
    return fits ? data : std::nullopt;
  }

  /// x for x - mean(x).
  Found Centred(Found tensor) const {
    const Found data = Input(tensor, "broadcast_sub");
    return data == Averaged(Input(tensor, "broadcast_sub", 1)) ? data : std::nullopt;
  }

 private:
  const Graph& graph_;
};

}  // namespace

Graph JoinLayerNorms(const Graph& graph) {
  const Matcher match(graph);
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    Edge gamma;
    Edge beta;
    const auto scaled = match.BesideList(Edge{id, 0}, "broadcast_add", beta);
    const auto normal = match.BesideList(scaled, "broadcast_mul", gamma);
    const auto data = match.Centred(match.Input(normal, "broadcast_div"));
    const auto widened = match.Input(match.Input(normal, "broadcast_div", 1), "sqrt");
    const auto squares = match.Averaged(match.Input(widened, "_plus_scalar"));
    if (!data || match.Centred(match.Input(squares, "square")) != data) return std::nullopt;
    return std::vector{rewriter.Call("LayerNorm", graph.nodes[id].name,
                                     rewriter.Map({*data, gamma, beta}),
                                     {{"eps", graph.producer(*widened).attrs.at("scalar")}})};
  });
}

}  // namespace requant
