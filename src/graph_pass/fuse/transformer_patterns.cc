#include "graph_pass/fuse/transformer_patterns.h"

#include <numeric>

#include "graph/forward.h"
#include "graph/inference/inference.h"

namespace requant {
namespace {

using Found = Matcher::Found;

/// A run may give an input other extents than it declares, and a list of one for a scalar.
ShapeInference FactsForAnyExtents(const Graph& graph) {
  std::map<std::string, Shape> open;
  std::optional<Graph> without_scalars;
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (!node.is_input() || !node.shape) continue;
    if (node.shape->rank() > 0) {
      open[node.name] = Shape::Filled(node.shape->rank(), Shape::kOpen);
    } else {
      if (!without_scalars) without_scalars = graph;
      without_scalars->nodes[id].shape.reset();
    }
  }
  return InferFacts(without_scalars ? *without_scalars : graph, open);
}

/// Whether the tensor is the first (0) or the second (1) half of each row of `whole`.
bool IsHalfOf(const ShapeMatcher& match, Found tensor, Edge whole, int half) {
  if (!tensor) return false;
  const Node& node = match.graph.producer(*tensor);
  const bool cuts = node.Is("_requant_dynamic_slice") || node.Is("slice") ||
                    node.Is("slice_axis") || node.Is("_split_v2") || node.Is("SliceChannel");
  Shape shape = match.HeadsShape(whole).value();
  const int64_t width = shape[3];
  shape[3] /= 2;
  if (!cuts || node.inputs[0] != whole || match.HeadsShape(tensor) != shape) return false;
  // The other axes keep their extents, so a few rows show what it takes.
  std::vector<float> places(8 * width);
  std::iota(places.begin(), places.end(), 0.0F);
  std::vector<Tensor> inputs{Tensor({2, 2, 2, width}, places)};
  for (size_t input = 1; input < node.inputs.size(); ++input)
    inputs.push_back(match.facts[node.inputs[input]].value);
  if (!DecideOutputs(node, inputs)) return false;
  std::vector<float> expected;
  for (int64_t place = 0; place < 8 * width; ++place) {
    if (place % width / shape[3] == half) expected.push_back(places[place]);
  }
  try {
    return Evaluate(node, inputs)[tensor->index].ToVector<float>() == expected;
  } catch (const Error&) {
    return false;  // It names places on the other axes.
  }
}

/// x for (-second half of x, first half of x).
Found WithHalvesSwapped(const ShapeMatcher& match, Found tensor) {
  constexpr int64_t kWidestHead = 4096;
  const Found second = match.Input(match.Input(tensor, "Concat"), "negative");
  if (!second || match.graph.producer(*tensor).inputs.size() != 2 ||
      match.graph.producer(*second).inputs.empty())
    return std::nullopt;
  const int axis = match.Attribute<int>(*tensor, "dim").value_or(1);
  const Edge whole = match.graph.producer(*second).inputs[0];
  const int64_t width = match.HeadsShape(whole).value_or(Shape{0}).back();
  const bool fits = (axis == -1 || axis == 3) && width > 0 && width <= kWidestHead &&
                    width % 2 == 0 && IsHalfOf(match, second, whole, 1) &&
                    IsHalfOf(match, match.Input(tensor, "Concat", 1), whole, 0);
  return fits ? Found(whole) : std::nullopt;
}

}  // namespace

ShapeMatcher::ShapeMatcher(const Graph& matched)
    : Matcher(matched), facts(FactsForAnyExtents(matched)), readers(matched) {}

std::optional<Shape> ShapeMatcher::HeadsShape(Found tensor) const {
  if (!tensor) return std::nullopt;
  const TensorFacts& known = facts[*tensor];
  const bool fits = known.dtype == DType::kFloat32 && known.shape && known.shape->rank() == 4;
  return fits ? known.shape : std::nullopt;
}

std::optional<Shape> ShapeMatcher::List(Found tensor) const {
  if (!tensor) return std::nullopt;
  const TensorFacts& known = facts[*tensor];
  const Tensor& list = known.value.has_data() ? known.value : known.partial_value;
  if (!list.has_data() || list.size() > Shape::kMaxRank) return std::nullopt;
  return Shape(list.ToVector<int64_t>());
}

std::optional<float> ShapeMatcher::Number(Found tensor) const {
  if (!tensor) return std::nullopt;
  const Tensor& value = facts[*tensor].value;
  if (!value.has_data() || value.dtype() != DType::kFloat32 || value.size() != 1 ||
      value.shape().rank() > 4)
    return std::nullopt;
  return *value.data<float>();
}

Found ShapeMatcher::Transposed(Found tensor, const Shape& order) const {
  const Found data = Input(tensor, "transpose");
  return data && Attribute<Shape>(*tensor, "axes") == order ? data : std::nullopt;
}

Found ShapeMatcher::WithNumber(Found tensor, const std::string& function, float& number) const {
  if (!tensor) return std::nullopt;
  const Node& node = graph.producer(*tensor);
  const std::optional<ElementFunction> applied = ElementFunctionOf(node);
  if (!applied || applied->name != function || IsQuantized(node)) return std::nullopt;
  if (node.inputs.size() == 1) {
    number = applied->alpha;
    return node.inputs[0];
  }
  const std::optional<float> other = Number(node.inputs[1]);
  if (!other) return std::nullopt;
  number = *other;
  return node.inputs[0];
}

std::optional<Edge> JoinRotation(const ShapeMatcher& match, Rewriter& rewriter, int id) {
  const Found straight = match.Input(Edge{id, 0}, "broadcast_add");
  const Found crossed = match.Input(Edge{id, 0}, "broadcast_add", 1);
  const Found data = WithHalvesSwapped(match, match.Input(crossed, "broadcast_mul"));
  if (!data || match.Input(straight, "broadcast_mul") != data) return std::nullopt;
  std::vector<Edge> inputs{match.Transposed(data, kOtherHeadOrder).value_or(*data)};
  for (const Found& term : {straight, crossed}) {
    inputs.push_back(match.Input(term, "broadcast_mul", 1).value());
    const TensorFacts& table = match.facts[inputs.back()];
    if (table.dtype != DType::kFloat32 || !table.shape || table.shape->rank() > 4)
      return std::nullopt;
  }
  return rewriter.Call("_requant_rotate_halves", match.graph.nodes[id].name, rewriter.Map(inputs),
                       {{"positions_first", FieldText(inputs[0] != *data)}});
}

std::optional<Edge> JoinRmsNorm(const ShapeMatcher& match, Rewriter& rewriter, int id) {
  Edge gamma;
  const Found normal = match.BesideList(Edge{id, 0}, "broadcast_mul", gamma);
  const Found inverse = match.Input(normal, "broadcast_mul", 1);
  const bool inverts = match.Input(inverse, "_rdiv_scalar") &&
                       match.Attribute<float>(inverse.value(), "scalar") == 1.0F;
  const Found data = match.Input(normal, inverts ? "broadcast_mul" : "broadcast_div");
  const Found root =
      inverts ? match.Input(inverse, "_rdiv_scalar") : match.Input(normal, "broadcast_div", 1);
  float epsilon = 0;
  const Found mean = match.Input(match.Input(root, "sqrt"), "_plus_scalar");
  if (!data || match.Input(match.Averaged(mean), "square") != data ||
      !match.WithNumber(match.Input(root, "sqrt"), "add", epsilon))
    return std::nullopt;
  const TensorFacts& known = match.facts[*data];
  const Tensor& weights = match.graph.producer(gamma).value;
  if (known.dtype != DType::kFloat32 || weights.dtype() != DType::kFloat32 || !known.shape ||
      known.shape->rank() < 1 || known.shape->back() != weights.size())
    return std::nullopt;
  return rewriter.Call("_requant_rms_norm", match.graph.nodes[id].name,
                       rewriter.Map({*data, gamma}),
                       {{"eps", FieldText(epsilon)}, {"inverts", FieldText(inverts)}});
}

}  // namespace requant
